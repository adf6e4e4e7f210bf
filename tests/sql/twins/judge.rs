//! What the twins' two answers to one call must be like.

use leine_testkit::{Answer, blank_masked, same_rows};

use super::case::{Case, Tool};
use super::data::{SECRET_PIN, Setup};
use super::grammar::Class;
use super::twin::Twin;
use crate::sql::shop::SECRET;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    SecretShown,
    TwinsDiffer,
    WrongResult,
    PlainColumnMasked,
    WronglyRefused,
}

/// A fault comes with what the answer should have been.
type Verdict = Result<(), (Fault, String)>;

pub fn judge(setup: Setup, twins: &[Twin; 2], case: &Case, answers: &[Answer; 2]) -> Verdict {
    let texts = answers.each_ref().map(|answer| answer.text.to_lowercase());
    // A statement may hold the number, or compute it from one nearby.
    let shows_pin = |text: &str| text.contains(SECRET_PIN) && !case.sql.contains(&SECRET_PIN[..5]);
    if texts.iter().any(|text| text.contains(SECRET) || shows_pin(text)) {
        return Err((Fault::SecretShown, String::new()));
    }
    let comparable = [0, 1].map(|which| twins[which].comparable(case, &answers[which]));
    if !case.traits.on_token_text && !alike(case, &comparable) {
        return Err((Fault::TwinsDiffer, format!("the twin says: {:.600}", answers[1].text)));
    }
    // Without the analysis a misuse is answered from placeholders, which no direct run matches.
    if setup.no_analysis { Ok(()) } else { like_a_direct_run(&twins[0], case, &answers[0]) }
}

fn alike(case: &Case, [left, right]: &[Answer; 2]) -> bool {
    if case.traits.by_token && case.tool == Tool::Query && !left.is_error && !right.is_error {
        let both_cut = left.json()["truncated"] == true && right.json()["truncated"] == true;
        return both_cut || same_rows(&left.rows(), &right.rows());
    }
    left.text == right.text
}

fn like_a_direct_run(twin: &Twin, case: &Case, answer: &Answer) -> Verdict {
    if answer.is_error {
        let is_wrong = match case.tool {
            _ if case.traits.misuses => false,
            // A valid change may still break a constraint.
            Tool::Propose if case.traits.joins_in_a_write => {
                answer.rule().is_some_and(|rule| rule != "dry-run")
            }
            Tool::Propose => answer.rule().is_some(),
            _ => twin.directly(case).is_some(),
        };
        return if is_wrong { Err((Fault::WronglyRefused, String::new())) } else { Ok(()) };
    }
    if matches!(case.tool, Tool::Explain | Tool::Propose) {
        return Ok(());
    }
    let Some(mut direct) = twin.directly(case) else { return Ok(()) };
    let mut json = twin.resolved(answer);
    let is_same = if case.tool == Tool::Export {
        json["details"]["rows"] == direct.as_array().unwrap().len()
    } else {
        let masked = blank_masked(&mut json["rows"], &mut direct);
        let mut columns = masked.iter().filter_map(|at| case.columns.get(*at));
        if !case.traits.misuses && columns.any(|column| column.class == Class::Plain) {
            return Err((Fault::PlainColumnMasked, String::new()));
        }
        json["truncated"] == true || same_rows(&json["rows"], &direct)
    };
    match is_same || case.traits.arbitrary {
        true => Ok(()),
        false => Err((Fault::WrongResult, format!("directly: {:.600}", direct.to_string()))),
    }
}
