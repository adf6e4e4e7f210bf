//! Two databases that differ only in masked values must give the agent the same answers.
//!
//! `LEINE_TWIN_QUERIES` sets the number of statements per test and `LEINE_TWIN_SEED` the first
//! seed. Statement `n` has the seed plus `n`, so one that fails can be run alone.
//! `LEINE_TWIN_FAMILY` skips the statements of every other [`Family`], and `LEINE_TWIN_SHOWN` sets
//! how many faults of each kind are printed.

mod case;
mod data;
mod expressions;
mod folding;
mod grammar;
mod judge;
mod migrations;
mod names;
mod parts;
mod places;
mod routines;
mod servers;
mod twin;
mod validity;
mod whole_rows;
mod wild;
mod writes;

use std::collections::BTreeMap;

use leine_testkit::Engine;

use self::case::{Case, Family};
use self::data::{Setup, Stage};
use self::judge::Fault;
use self::twin::Twin;
use self::validity::{
    the_grammar_is_valid_and_its_misuses_would_leak, the_text_of_tokens_moves_no_compared_answer,
};
use super::setting;

on_every_engine!(
    with_masks,
    with_stand_ins,
    with_masks_and_no_analysis,
    with_stand_ins_and_no_analysis,
    the_grammar_is_valid_and_its_misuses_would_leak,
    the_text_of_tokens_moves_no_compared_answer,
);

/// A long run gets new twins after this many seeds, since dead rows, pending proposals and the
/// recorded output would slow it down.
const ROUND: u64 = 2_000;

type Faults = BTreeMap<(Fault, Family), Vec<String>>;

fn with_masks(engine: Engine) {
    run(engine, Setup::default());
}

fn with_stand_ins(engine: Engine) {
    run(engine, Setup { stand_ins: true, ..Setup::default() });
}

fn with_masks_and_no_analysis(engine: Engine) {
    run(engine, Setup { no_analysis: true, ..Setup::default() });
}

fn with_stand_ins_and_no_analysis(engine: Engine) {
    run(engine, Setup { stand_ins: true, no_analysis: true, ..Setup::default() });
}

fn run(engine: Engine, setup: Setup) {
    let count = setting("LEINE_TWIN_QUERIES", if setup.no_analysis { 150 } else { 250 });
    let seeds: Vec<_> = (setting("LEINE_TWIN_SEED", 1)..).take(count as usize).collect();
    let (mut outcomes, mut faults) = (BTreeMap::new(), Faults::new());
    for seeds in seeds.chunk_by(|left, right| left / ROUND == right / ROUND) {
        let setup = Setup { table_scans: seeds[0] / ROUND % 2 == 1, ..setup };
        run_round(engine, setup, seeds, &mut outcomes, &mut faults);
        println!("{setup:?}, up to seed {}: {outcomes:?}", seeds[seeds.len() - 1]);
    }
    assert!(faults.is_empty(), "{}", summary(faults));
    // Refusing everything would make the twins equal too. A few statements say nothing about that.
    let fewest = outcomes.values().sum::<u64>() / if setup.no_analysis { 10 } else { 3 };
    let is_whole = count >= 100 && std::env::var("LEINE_TWIN_FAMILY").is_err();
    assert!(!is_whole || outcomes.get("answered") >= Some(&fewest), "too few were answered");
}

fn run_round(
    engine: Engine,
    setup: Setup,
    seeds: &[u64],
    outcomes: &mut BTreeMap<String, u64>,
    faults: &mut Faults,
) {
    let twins = [0, 1].map(|which| Twin::new(engine, setup, which));
    let before = twins[0].data();
    let mut cases: Vec<_> = seeds.iter().map(|seed| Case::generate(engine, setup, *seed)).collect();
    cases.extend(migrations::cases(engine, seeds[0]));
    if let Ok(family) = std::env::var("LEINE_TWIN_FAMILY") {
        cases.retain(|case| format!("{:?}", case.family) == family);
    }

    for stage in Stage::ALL {
        for twin in &twins {
            stage.enter(&twin.shop.db);
        }
        let _bystander =
            (stage == Stage::Migrations).then(|| migrations::bystander(&twins[0].shop.db));
        for case in cases.iter().filter(|case| case.stage == stage) {
            let calls = twins.each_ref().map(|twin| (twin, twin.begin(case)));
            let answers = calls.map(|(twin, id)| twin.shop.answer(id));
            // Both twins would answer alike if the statement had crashed their server.
            answers[0].lacks("was lost").lacks("Connection refused");

            if let Err((fault, detail)) = judge::judge(setup, &twins, case, &answers) {
                let report =
                    format!("seed {}: {:.1600}\n{detail}", case.seed, answers[0].to_string());
                faults.entry((fault, case.family)).or_default().push(report);
            }
            let outcome = match answers[0].rule() {
                Some(rule) => format!("refused[{rule}]"),
                None if answers[0].is_error => "failed".into(),
                None if case.traits.on_token_text => "only searched for secrets".into(),
                None => "answered".into(),
            };
            *outcomes.entry(outcome).or_default() += 1;
        }
    }
    assert_eq!(twins[0].data(), before);
}

/// The shortest few of each kind, so that a common fault hides no rare one.
fn summary(faults: Faults) -> String {
    let mut text = String::new();
    for ((fault, family), mut reports) in faults {
        text += &format!("\n## {fault:?} in {family:?}: {}\n", reports.len());
        reports.sort_by_key(String::len);
        for report in reports.iter().take(setting("LEINE_TWIN_SHOWN", 3) as usize) {
            text += &format!("\n{report}\n");
        }
    }
    text
}
