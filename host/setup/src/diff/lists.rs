//! Changes to the lists whose entries override or relax one another.

use std::collections::BTreeSet;

use leine_policy::config::{Connection, split_by};
use leine_policy::rights::covers;
use leine_policy::text::wildcard;

use super::Effect::{self, Narrows, Neither, Widens};
use super::{Notes, widens_if};
use crate::words;

pub fn rights(notes: &mut Notes<'_>, old: &Connection, new: &Connection) {
    for (verb, before, after) in
        [("read", &old.read, &new.read), ("propose", &old.propose, &new.propose)]
    {
        let verb =
            if verb == "propose" && new.database.is_some() { "propose changes to" } else { verb };
        notes.each(beyond(after, before), |entry| match within(before, entry) {
            true => (Neither, format!("could already {verb}")),
            false => (Widens, format!("may {verb}")),
        });
        notes.each(beyond(before, after), |entry| match within(after, entry) {
            true => (Neither, format!("may still {verb}")),
            false => (Narrows, format!("may no longer {verb}")),
        });
    }
    // `ask` beats `read`, so adding to it can narrow and removing from it can widen.
    let was_readable = |entry: &str| {
        within(&old.read, entry) && !old.withheld.iter().any(|held| may_overlap(held, entry))
    };
    notes.each(beyond(&new.ask, &old.ask), |entry| match was_readable(entry) {
        true => (Narrows, "now needs a grant to read".into()),
        false => (Widens, "may, during a grant, read".into()),
    });
    notes.each(beyond(&old.ask, &new.ask), |entry| {
        if within(&new.ask, entry) {
            (Neither, "still needs a grant to read".into())
        } else if new.read.iter().any(|right| may_overlap(right, entry)) {
            (Widens, "no longer needs a grant for what read covers of".into())
        } else {
            (Narrows, "can no longer be granted".into())
        }
    });
    if new.export != old.export {
        let text = new.export.as_ref().map_or("may no longer propose exports".into(), |folder| {
            format!("may propose unmasked exports to {}", folder.display())
        });
        notes.add(widens_if(new.export.is_some()), text);
    }
}

pub fn masks(notes: &mut Notes<'_>, old: &Connection, new: &Connection) {
    let hides = |it: &Connection, entry: &str| {
        [&it.mask, &it.stand_in, &it.lookup, &it.scrub].iter().any(|list| within(list, entry))
    };
    notes.each(beyond(&new.mask, &old.mask), |_| (Narrows, "masks".into()));
    notes.each(beyond(&old.mask, &new.mask), |entry| {
        // A stand-in beats a mask with a wildcard, so such a mask may not replace one by name.
        let relaxed = new.stand_in.iter().any(|column| may_overlap(column, entry));
        match (within(&new.mask, entry) && !relaxed, hides(new, entry)) {
            (true, _) => (Neither, "still masks".into()),
            (false, true) => (Widens, "no longer masks strictly".into()),
            (false, false) => (Widens, "no longer masks".into()),
        }
    });
    notes.each(beyond(&new.stand_in, &old.stand_in), |entry| {
        match old.mask.iter().chain(&old.lookup).any(|masked| may_overlap(masked, entry)) {
            true => (Widens, "may see which values are equal, through stand-ins for".into()),
            false => (Narrows, "sees only stand-ins for".into()),
        }
    });
    notes.each(beyond(&new.lookup, &old.lookup), |_| {
        (Widens, format!("may look up exact values, {}, in", words::lookup_warning(&new.limits)))
    });
    for (what, before, after) in
        [("stand-ins for", &old.stand_in, &new.stand_in), ("lookups in", &old.lookup, &new.lookup)]
    {
        notes.each(beyond(before, after), |entry| {
            match (within(after, entry), hides(new, entry)) {
                (true, _) => (Neither, format!("still has {what}")),
                (false, true) if within(&new.scrub, entry) => {
                    (Widens, "sees the scrubbed text of".into())
                }
                (false, true) => (Narrows, format!("no longer has {what}")),
                (false, false) => (Widens, "sees the real values of".into()),
            }
        });
    }
}

pub fn partial_masks(notes: &mut Notes<'_>, old: &Connection, new: &Connection) {
    let unless_masked = |entry: &str| widens_if(!within(&new.mask, entry));
    notes.each(beyond(&new.scrub, &old.scrub), |_| (Narrows, "scrubs".into()));
    notes.each(beyond(&old.scrub, &new.scrub), |entry| {
        (unless_masked(entry), "no longer scrubs".into())
    });
    for (entry, before, after) in super::pairs(&old.open_keys, &new.open_keys) {
        match (before, after) {
            (Some(before), Some(after)) => {
                notes.permissions(before, after, &format!("read in {entry} the keys"))
            }
            (None, Some(keys)) => {
                notes.add(Narrows, format!("masks {entry} but for [{}]", keys.join(", ")))
            }
            (_, None) => notes
                .add(unless_masked(split_by(entry).0), format!("no longer masks keys of {entry}")),
        }
    }
    notes.permissions(&old.clear, &new.clear, "read, however private it looks,");
}

impl Notes<'_> {
    /// A list in which each entry allows something.
    pub(super) fn permissions(&mut self, old: &[String], new: &[String], verb: &str) {
        self.each(beyond(new, old), |_| (Widens, format!("may {verb}")));
        self.each(beyond(old, new), |_| (Narrows, format!("may no longer {verb}")));
    }

    /// One change for all the entries that `judge` gives the same effect and opening words.
    pub(super) fn each(&mut self, entries: Vec<&str>, judge: impl Fn(&str) -> (Effect, String)) {
        let mut groups: Vec<((Effect, String), Vec<&str>)> = Vec::new();
        for entry in entries {
            let verdict = judge(entry);
            match groups.iter_mut().find(|(known, _)| *known == verdict) {
                Some((_, group)) => group.push(entry),
                None => groups.push((verdict, vec![entry])),
            }
        }
        for ((effect, opening), group) in groups {
            let names: Vec<_> = group
                .iter()
                .map(|&entry| if entry == "*" { "everything (*)" } else { entry })
                .collect();
            self.add(effect, format!("{opening} {}", names.join(", ")));
        }
    }
}

/// The entries of `list` that `other` lacks.
pub fn beyond<'a>(list: &'a [String], other: &[String]) -> Vec<&'a str> {
    let other: BTreeSet<_> = other.iter().collect();
    list.iter().filter(|entry| !other.contains(entry)).map(String::as_str).collect()
}

fn within(list: &[String], entry: &str) -> bool {
    list.iter().any(|right| covers(right, entry))
}

/// Whether two entries could name the same thing, whatever the default schema is.
fn may_overlap(a: &str, b: &str) -> bool {
    let (a, b) = (a.to_lowercase(), b.to_lowercase());
    let parts_meet = |(a, b): (&str, &str)| {
        wildcard(a, b) || wildcard(b, a) || (a.contains('*') && b.contains('*'))
    };
    a.rsplit('.').zip(b.rsplit('.')).all(parts_meet)
}
