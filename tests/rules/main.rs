//! Tests with no database, no network and no clock: the state machine, and whole pods in simulation.

mod collect;
mod delay;
mod endings;
mod erase_actor;
mod failure;
mod feed;
mod format;
mod harness;
mod interrupted;
mod lanes;
mod limits;
mod lock;
mod manage;
#[path = "../models/mod.rs"]
mod models;
mod park;
mod priority;
mod property;
mod quota;
mod retry_runs;
mod runner;
mod schedule;
mod send;
mod settings;
mod simulation;
mod steer;
mod usage;
mod workload;
