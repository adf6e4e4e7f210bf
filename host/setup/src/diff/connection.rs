//! The changes to one connection.

use jiff::Timestamp;
use leine_policy::config::{Connection, DatabaseUrl, Login};

use super::Effect::{Narrows, Neither, Widens};
use super::{Notes, lists, pairs, widens_if};
use crate::words;

pub fn compare(notes: &mut Notes<'_>, old: Option<&Connection>, new: Option<&Connection>) {
    match (old, new) {
        (Some(old), Some(new)) => changes(notes, old, new),
        (None, Some(new)) => {
            notes.add(Widens, format!("is new, and expires {}", expiry(new)));
            changes(
                notes,
                &Connection { expires: new.expires.clone(), ..Connection::default() },
                new,
            );
        }
        (_, None) => notes.add(Narrows, "is removed"),
    }
}

fn changes(notes: &mut Notes<'_>, old: &Connection, new: &Connection) {
    // No `..`: a new key must not slip past the person who accepts.
    let Connection {
        name: _,
        plugin,
        plugin_sha256,
        why,
        expires,
        url,
        database,
        user,
        secret,
        writer,
        // Compared by `lists::rights`.
        read: _,
        ask: _,
        propose: _,
        export: _,
        // A copy of `ask`, and only in an agent's share.
        withheld: _,
        // Compared by `lists::masks` and `lists::partial_masks`.
        mask: _,
        stand_in: _,
        lookup: _,
        scrub: _,
        open_keys: _,
        clear: _,
        resolve,
        functions,
        outside,
        diagnostics,
        only,
        settings,
        redact,
        ca_file,
        allow_http,
        limits,
    } = new;
    if (plugin, plugin_sha256) != (&old.plugin, &old.plugin_sha256) {
        let pin =
            plugin_sha256.as_ref().map(|pin| format!(" with sha256 {pin}")).unwrap_or_default();
        notes.add(Widens, format!("runs the plugin {plugin}{pin}"));
    }
    if (url, database) != (&old.url, &old.database) {
        let shown = |it: &Connection| it.database.as_ref().map(address).or(it.url.clone());
        let before = shown(old).map(|before| format!(" instead of {before}")).unwrap_or_default();
        notes.add(
            Widens,
            format!("reaches {}{before}", shown(new).unwrap_or("the plugin's own service".into())),
        );
    }
    if *user != old.user {
        notes
            .add(Widens, format!("logs in as {}", user.as_deref().unwrap_or("no particular user")));
    }
    if *secret != old.secret {
        notes.add(widens_if(secret.is_some()), format!("uses {}", words::secret(secret.as_ref())));
    }
    if *writer != old.writer {
        let login = |it: &Login| {
            format!("{} with {}", address(&it.database), words::secret(it.secret.as_ref()))
        };
        notes.add(
            Widens,
            format!("writes through {}", writer.as_ref().map_or("its own login".into(), login)),
        );
    }
    if *expires != old.expires {
        let end = |it: &Connection| it.expires.at().unwrap_or(Timestamp::MAX);
        let effect = if end(new) == end(old) { Neither } else { widens_if(end(new) > end(old)) };
        notes.add(effect, format!("expires {} instead of {}", expiry(new), expiry(old)));
    }
    lists::rights(notes, old, new);
    lists::masks(notes, old, new);
    lists::partial_masks(notes, old, new);
    notes.permissions(
        &old.resolve,
        resolve,
        "put the real values behind tokens into proposals for",
    );
    notes.permissions(&old.functions, functions, "call, unchecked, the function");
    notes.permissions(&old.outside, outside, "let dry runs, which may not undo it, reach");
    if *diagnostics != old.diagnostics {
        let may = if *diagnostics { "may" } else { "may no longer" };
        notes.add(
            widens_if(*diagnostics),
            format!("{may} see running statements, locks and the use of tables"),
        );
    }
    for (parameter, before, after) in pairs(&old.only, only) {
        match (before, after) {
            (Some(before), Some(after)) => {
                notes.permissions(before, after, &format!("use as {parameter}"))
            }
            (None, Some(after)) => {
                notes.add(Narrows, format!("{parameter} is limited to [{}]", after.join(", ")))
            }
            (_, None) => notes.add(Widens, format!("{parameter} is no longer limited")),
        }
    }
    for (parameter, _, after) in pairs(&old.settings, settings).filter(|(_, old, new)| old != new) {
        let value = after.map_or("no longer fixed".into(), |value| format!("fixed to {value}"));
        notes.add(Widens, format!("{parameter} is {value}"));
    }
    notes.each(lists::beyond(redact, &old.redact), |_| {
        (Narrows, "removes from replies what matches".into())
    });
    notes.each(lists::beyond(&old.redact, redact), |_| {
        (Widens, "no longer removes from replies what matches".into())
    });
    if *ca_file != old.ca_file {
        let signers =
            ca_file.as_ref().map_or("the system".into(), |file| file.display().to_string());
        notes.add(Widens, format!("trusts the certificate authorities of {signers}"));
    }
    if *allow_http != old.allow_http {
        notes.add(
            widens_if(*allow_http),
            format!(
                "may {}send its secret unencrypted",
                if *allow_http { "" } else { "no longer " }
            ),
        );
    }
    notes.limits(&old.limits, limits);
    if *why != old.why {
        notes.add(Neither, format!("is there for: {why}"));
    }
}

fn expiry(connection: &Connection) -> String {
    let preposition = if connection.expires.at().is_some() { "on " } else { "" };
    format!("{preposition}{}", connection.expires)
}

/// The target, with whatever else the URL says about the login and TLS.
fn address(database: &DatabaseUrl) -> String {
    let DatabaseUrl {
        dialect: _,
        host: _,
        port: _,
        name: _,
        user,
        tls,
        root_certificate,
        client_certificate,
        client_key,
    } = database;
    let mut text = database.target();
    if !user.is_empty() {
        text += &format!(" as {user}");
    }
    if *tls != Default::default() {
        text += &format!(", sslmode {tls:?}").to_lowercase().replace("verify", "verify-");
    }
    for (option, file) in
        [("sslrootcert", root_certificate), ("sslcert", client_certificate), ("sslkey", client_key)]
    {
        text.extend(file.as_ref().map(|file| format!(", {option} {}", file.display())));
    }
    text
}
