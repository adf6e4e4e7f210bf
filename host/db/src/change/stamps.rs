//! What triggers and functions take from the clock, chance or a sequence.

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::sql::{Assigned, Flow, Freshness, Routine};

use super::code::{Code, Owner, Part};

/// By function, or by variable and `new.column`.
pub type Levels = BTreeMap<String, Freshness>;

/// The results of a proposal's functions.
pub struct Stamps(Levels);

/// `record.field` is as fresh as `record`.
fn level_of(path: &str, levels: &Levels) -> Freshness {
    let record = path.split('.').next().filter(|it| *it != "new");
    [Some(path), record]
        .into_iter()
        .filter_map(|it| levels.get(it?))
        .copied()
        .max()
        .unwrap_or_default()
}

impl Stamps {
    pub fn new(code: &Code) -> Self {
        let mut stamps = Self(Levels::new());
        while let Some((name, level)) =
            code.parts.iter().find_map(|Part { owner, routine, .. }| {
                let Owner::Function(name) = owner else { return None };
                let level = *stamps.after(&[routine], Levels::new()).get(Assigned::RESULT)?;
                (level > level_of(name, &stamps.0)).then(|| (name.clone(), level))
            })
        {
            stamps.0.insert(name, level);
        }
        stamps
    }

    /// `flow` with what its functions and `variables` bring into it.
    pub fn raise(&self, flow: &Flow, variables: &Levels) -> Flow {
        let called = flow.calls.iter().map(|name| level_of(name, &self.0));
        let read = flow.paths.iter().map(|path| level_of(path, variables));
        Flow { source: called.chain(read).fold(flow.source, Ord::max), ..flow.clone() }
    }

    /// `levels` once `routines` have run.
    pub fn after(&self, routines: &[&Routine], mut levels: Levels) -> Levels {
        let assignments = || routines.iter().flat_map(|routine| &routine.assignments);
        while let Some((target, level)) = assignments().find_map(|it| {
            let level = self.raise(&it.value, &levels).freshness();
            let has_rivals = assignments().filter(|other| other.target == it.target).count() > 1;
            let level = if has_rivals { level.or_steady() } else { level };
            (level > level_of(&it.target, &levels)).then(|| (it.target.clone(), level))
        }) {
            levels.insert(target, level);
        }
        // What may just as well be data from another row must not go unpinned.
        let mut data = BTreeSet::new();
        let is_data = |value: &Flow, data: &BTreeSet<String>| {
            let is_foreign = |path: &String| !path.starts_with("new.") && !path.starts_with("old.");
            match self.raise(value, &levels).source {
                Freshness::Steady => value.paths.iter().any(is_foreign),
                _ => !value.is_built && value.paths.iter().any(|path| data.contains(path)),
            }
        };
        while let Some(mixed) = assignments().find(|it| {
            !data.contains(&it.target) && it.alternatives.iter().any(|value| is_data(value, &data))
        }) {
            data.insert(mixed.target.clone());
        }
        for (_, level) in levels.iter_mut().filter(|(target, _)| data.contains(*target)) {
            *level = level.or_steady().min(Freshness::MaybeComputed);
        }
        levels
    }
}
