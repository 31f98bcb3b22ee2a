//! Whole pods, with runners, callers and a model of each store, on a virtual clock with faults.
//!
//! Each seed makes one world. It suffers faults for a fixed time, is healed, and must then drain.
//! A step is one event: a delivery, a store's answer, a timer or a fault.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `TURNQ_SIM_SEED` | The first seed. Alone, it replays that one world. |
//! | `TURNQ_SIM_STEPS` | Go on to further seeds until this many steps have been taken. |

mod checkers;
mod clients;
mod delivered;
mod faults;
mod model;
mod pods;
mod replay;
mod runners;
mod stores;
mod streams;
mod world;

use std::{collections::BTreeMap, env, thread};

use faults::{FAULTS, Fault};
use replay::Step;
use turnq::queue::{Command, Ending};
use world::World;

const DEFAULT_STEPS: u64 = 1_000_000;

const COMMANDS: [&str; 31] = [
    "Read",
    "Send",
    "Edit",
    "Move",
    "Hold",
    "Remove",
    "Clear",
    "Interrupt",
    "Pause",
    "Resume",
    "Retry",
    "Cancel",
    "Resolve",
    "Lock",
    "RenewLock",
    "Unlock",
    "Delete",
    "Erased",
    "HandOut",
    "AcknowledgeStop",
    "TakeSteers",
    "Settle",
    "Renumber",
    "Steer",
    "Deliver",
    "SetSchedule",
    "PauseSchedule",
    "DeleteSchedule",
    "RetryRuns",
    "EraseActor",
    "ReportUsage",
];
const ENDINGS: [&str; 8] =
    ["Completed", "Failed", "Cancelled", "Lost", "Declined", "HandedBack", "Parked", "RetryLater"];

/// Its place in [`COMMANDS`]. A new command does not compile until it is listed.
fn command_index(command: &Command) -> usize {
    match command {
        Command::Read => 0,
        Command::Send(_) => 1,
        Command::Edit { .. } => 2,
        Command::Move { .. } => 3,
        Command::Hold { .. } => 4,
        Command::Remove { .. } => 5,
        Command::Clear => 6,
        Command::Interrupt { .. } => 7,
        Command::Pause { .. } => 8,
        Command::Resume => 9,
        Command::Retry { .. } => 10,
        Command::Cancel { .. } => 11,
        Command::Resolve { .. } => 12,
        Command::Lock { .. } => 13,
        Command::RenewLock { .. } => 14,
        Command::Unlock { .. } => 15,
        Command::Delete => 16,
        Command::Erased { .. } => 17,
        Command::HandOut { .. } => 18,
        Command::AcknowledgeStop { .. } => 19,
        Command::TakeSteers { .. } => 20,
        Command::Settle { .. } => 21,
        Command::Renumber => 22,
        Command::Steer { .. } => 23,
        Command::Deliver { .. } => 24,
        Command::SetSchedule(_) => 25,
        Command::PauseSchedule { .. } => 26,
        Command::DeleteSchedule { .. } => 27,
        Command::RetryRuns { .. } => 28,
        Command::EraseActor { .. } => 29,
        Command::ReportUsage { .. } => 30,
    }
}

fn ending_index(ending: &Ending) -> usize {
    match ending {
        Ending::Completed { .. } => 0,
        Ending::Failed(_) => 1,
        Ending::Cancelled { .. } => 2,
        Ending::Lost => 3,
        Ending::Declined { .. } => 4,
        Ending::HandedBack => 5,
        Ending::Parked { .. } => 6,
        Ending::RetryLater { .. } => 7,
    }
}

#[derive(Debug, Default, PartialEq)]
struct Totals {
    steps: u64,
    commits: u64,
    acknowledged: u64,
    broadcasts: u64,
    begun: u64,
    /// Compare-and-sets that lost.
    lost: u64,
    /// Statements of lanes' twins.
    of_twins: u64,
    revoked: u64,
    accepted: [u64; COMMANDS.len()],
    endings: [u64; ENDINGS.len()],
    faults: BTreeMap<Fault, u64>,
}

impl Totals {
    fn count(&mut self, step: &Step) {
        let Some(command) = step.applied() else { return };
        self.accepted[command_index(command)] += 1;
        if let Command::Settle { ending, .. } = command {
            self.endings[ending_index(ending)] += 1;
        }
    }

    fn print(&self, seeds: u64) {
        let Self { steps, commits, lost, of_twins, acknowledged, begun, revoked, .. } = self;
        println!(
            "{seeds} seeds, {steps} steps, {commits} commits, {lost} lost compare-and-sets, \
             {of_twins} statements of twins, {acknowledged} messages acknowledged, \
             {begun} runs begun, {revoked} leases revoked"
        );
        for (name, count) in COMMANDS.iter().zip(self.accepted) {
            println!("{name:>24} {count:>9} accepted");
        }
        self.faults.iter().for_each(|(it, count)| println!("{:>24} {count:>9}", format!("{it:?}")));
    }

    fn assert_everything_happened(&self) {
        assert!(self.lost > 0 && self.revoked > 0 && self.broadcasts > 0, "{self:?}");
        assert!(self.of_twins > 0, "no lane was split");
        for (name, count) in COMMANDS.iter().zip(self.accepted) {
            assert!(count > 0, "{name} was never accepted");
        }
        for (name, count) in ENDINGS.iter().zip(self.endings) {
            assert!(count > 0, "no run was settled as {name}");
        }
        for fault in FAULTS {
            assert!(self.faults.contains_key(&fault), "there was no {fault:?}");
        }
    }
}

/// Says how to replay a world that panics, whether in a checker or in the state machine.
struct Replay(World);

impl Drop for Replay {
    fn drop(&mut self) {
        if thread::panicking() {
            let World { seed, step, .. } = self.0;
            eprintln!(
                "Seed {seed} failed at step {step}. Replay it with:\n  \
                 TURNQ_SIM_SEED={seed} cargo test --test rules guarantees_hold"
            );
        }
    }
}

fn simulate(seed: u64, totals: Totals) -> Totals {
    let mut replay = Replay(World::new(seed, totals));
    replay.0.run();
    std::mem::take(&mut replay.0.totals)
}

fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    let number = text.trim().replace('_', "").parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

#[test]
fn guarantees_hold_under_faults() {
    let seed = setting("TURNQ_SIM_SEED");
    let steps = setting("TURNQ_SIM_STEPS").unwrap_or(seed.map_or(DEFAULT_STEPS, |_| 1));
    let (mut totals, mut seeds) = (Totals::default(), 0);
    // Some commands need a rare coincidence, so a full run goes on for a while if it has missed one.
    let has_missed = |totals: &Totals| steps >= DEFAULT_STEPS && totals.accepted.contains(&0);
    while totals.steps < steps || (has_missed(&totals) && totals.steps < 4 * steps) {
        totals = simulate(seed.unwrap_or(1).wrapping_add(seeds), totals);
        seeds += 1;
    }
    totals.print(seeds);
    if steps >= DEFAULT_STEPS {
        totals.assert_everything_happened();
    }
}

#[test]
fn a_seed_replays_the_same_world() {
    for seed in [2, 3] {
        assert_eq!(simulate(seed, Totals::default()), simulate(seed, Totals::default()));
    }
}
