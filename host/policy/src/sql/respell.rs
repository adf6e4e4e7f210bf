//! Writes a statement again in the forms that the guards and the host's own session read.

use super::catalog::Catalog;
use super::lexer::Kind;
use super::splice::{Splices, quote};
use super::syntax::Script;
use super::syntax_error;
use crate::Result;

impl Script<'_> {
    /// The text that means to the host what this one means to the server's other clients, if
    /// that is another.
    pub(super) fn respelled(&self, catalog: &Catalog) -> Result<Option<String>> {
        let (habits, mut splices) = (catalog.habits, Splices::default());
        for (span, text) in &self.respellings {
            splices.replace(span.clone(), text.clone());
        }
        splices.keep_column_names(self);
        if habits.folds_common_tables || !catalog.case_sensitive {
            for table in &self.tables {
                let Some(cte) = table.similar_cte else { continue };
                let mut name = self.tokens[cte].text.to_owned();
                if table.alias.name.is_none() {
                    name += &format!(" AS {}", self.tokens[table.name].text);
                }
                splices.replace(table.path.clone(), name);
            }
        }
        for (at, token) in self.tokens.iter().enumerate() {
            if token.kind != Kind::Text || splices.covers(at) {
                continue;
            }
            let is_name = habits.ansi_quotes && token.text.starts_with('"');
            let is_plain = token.text.starts_with(['\'', '"']);
            if token.text.contains('\\') && is_plain && (is_name || habits.odd_backslashes) {
                let help = match self.dialect.rules().text.extended_strings {
                    true => "write the string as E'…', with each backslash doubled",
                    false => "write it as CHAR(92 USING utf8mb4), inside CONCAT()",
                };
                let message =
                    "under this server's settings, a backslash in quotes can be read in two ways";
                return Err(syntax_error(message, help));
            } else if is_name {
                splices.replace(at..at + 1, quote(&token.unquoted(), self.dialect));
            } else if habits.empty_is_null && token.text.len() == 2 {
                splices.replace(at..at + 1, "NULL".into());
            }
        }
        Ok((!splices.is_empty()).then(|| splices.render(self, 0..self.tokens.len())))
    }
}
