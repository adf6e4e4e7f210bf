//! Splits SQL into tokens by each engine's own rules, and refuses what they could read two ways.

use std::borrow::Cow;

use super::syntax_error;
use crate::config::Dialect;
use crate::{Result, Rule};

const MAX_BYTES: usize = 256 * 1024;
const MAX_DEPTH: usize = 100;
/// PostgreSQL cuts longer names without complaint.
const POSTGRES_NAME_BYTES: usize = 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// A name in quotes.
    Quoted,
    /// A string literal.
    Text,
    Number,
    Operator,
    /// `(` or `[`.
    Open,
    Close,
    Comma,
    Dot,
    Semicolon,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    /// The token as written, and where it starts.
    pub text: &'a str,
    pub start: usize,
    /// For a word or quoted name, the name as the engine compares it; otherwise `text`.
    pub name: Cow<'a, str>,
    /// For an opening bracket, the index of the closing one; otherwise the token's own index.
    pub partner: usize,
    /// Whether a comment precedes the token. Comments never reach the engine.
    pub after_comment: bool,
    /// Whether a dot or `AS` precedes the token, which makes even a keyword a name.
    pub is_label: bool,
}

impl Token<'_> {
    /// Whether this is the given keyword, in lower case, or the given punctuation.
    pub fn is(&self, text: &str) -> bool {
        self.name == text
            && self.kind != Kind::Quoted
            && !(self.is_label && self.kind == Kind::Word)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Quoted)
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// A name with its case kept, or a plain string's content.
    pub fn unquoted(&self) -> Cow<'_, str> {
        match self.text.as_bytes() {
            [b'"', ..] => self.text[1..self.text.len() - 1].replace("\"\"", "\"").into(),
            [b'`', ..] => self.text[1..self.text.len() - 1].replace("``", "`").into(),
            [b'\'', ..] => self.text[1..self.text.len() - 1].replace("''", "'").into(),
            [b'[', _, ..] => self.text[1..self.text.len() - 1].into(),
            _ => self.text.into(),
        }
    }
}

/// A catalog's name as [`Token::name`] would hold it.
pub fn fold(name: &str, dialect: Dialect) -> Cow<'_, str> {
    match dialect {
        Dialect::Postgres => name.into(),
        Dialect::MySql if !name.is_ascii() => name.to_lowercase().into(),
        _ => lower_ascii(name),
    }
}

fn lower_ascii(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|b| b.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}

pub fn lex(sql: &str, dialect: Dialect) -> Result<Vec<Token<'_>>> {
    if sql.len() > MAX_BYTES {
        return Err(Rule::SizeLimit.refuse(
            format!("the SQL has {} bytes, and at most {MAX_BYTES} are read", sql.len()),
            "send a shorter statement, or split the work",
        ));
    }
    if sql.contains('\0') {
        return Err(syntax_error("the SQL holds a NUL character", "remove it"));
    }
    tokenize(Lexer {
        sql,
        dialect,
        at: if sql.starts_with('\u{feff}') { 3 } else { 0 },
        in_plan: false,
    })
}

/// An expression in a PostgreSQL plan, which has parameters and brackets every operation.
pub fn lex_plan(expression: &str) -> Result<Vec<Token<'_>>> {
    tokenize(Lexer { sql: expression, dialect: Dialect::Postgres, at: 0, in_plan: true })
}

fn tokenize(mut lexer: Lexer<'_>) -> Result<Vec<Token<'_>>> {
    let Lexer { sql, dialect, .. } = lexer;
    let mut tokens: Vec<Token> = Vec::with_capacity(32);
    let (mut open, mut cases) = (Vec::new(), 0_usize);
    loop {
        let after_comment = lexer.skip_blanks()?;
        let start = lexer.at;
        let previous = tokens.last();
        let Some(mut kind) = lexer.token(previous)? else { break };
        // SQLite takes a string for a name on either side of a dot.
        if dialect == Dialect::Sqlite && sql[start..].starts_with('\'') {
            let before_dot = sql[lexer.at..].trim_ascii_start().starts_with('.');
            if before_dot || previous.is_some_and(|previous| previous.kind == Kind::Dot) {
                kind = Kind::Quoted;
            }
        }
        let is_label = previous.is_some_and(|previous| {
            previous.kind == Kind::Dot
                || (previous.is("as") && !is_keyword_after_as(&sql[start..lexer.at]))
        });
        let (text, index) = (&sql[start..lexer.at], tokens.len());
        let mut token =
            Token { kind, text, start, name: text.into(), partner: index, after_comment, is_label };
        token.name = comparable_name(&token, dialect);
        let nests = kind == Kind::Open || token.is("case");
        match kind {
            _ if nests && open.len() + cases >= MAX_DEPTH && !lexer.in_plan => {
                return Err(Rule::SizeLimit.refuse(
                    format!("the SQL nests more than {MAX_DEPTH} levels of brackets and CASE"),
                    "flatten it, for example with WITH",
                ));
            }
            Kind::Word if nests => cases += 1,
            Kind::Word if token.is("end") => cases = cases.saturating_sub(1),
            Kind::Open => open.push(index),
            Kind::Close => {
                let opening = open.pop().filter(|&at| (tokens[at].text == "(") == (text == ")"));
                let opening = opening
                    .ok_or_else(|| syntax_error(format!("`{text}` closes nothing"), "remove it"))?;
                tokens[opening].partner = index;
            }
            Kind::Semicolon if !open.is_empty() => break,
            _ => {}
        }
        tokens.push(token);
    }
    if open.is_empty() {
        Ok(tokens)
    } else {
        Err(syntax_error("a bracket is never closed", "close it"))
    }
}

fn is_keyword_after_as(word: &str) -> bool {
    ["not", "materialized", "select", "with", "values"]
        .iter()
        .any(|keyword| word.eq_ignore_ascii_case(keyword))
}

fn comparable_name<'a>(token: &Token<'a>, dialect: Dialect) -> Cow<'a, str> {
    let name = match (token.kind, dialect) {
        (Kind::Word, Dialect::Postgres) => lower_ascii(token.text),
        (Kind::Word, _) => fold(token.text, dialect),
        (Kind::Quoted, _) => fold(&token.unquoted(), dialect).into_owned().into(),
        _ => return token.text.into(),
    };
    if dialect == Dialect::Postgres && name.len() > POSTGRES_NAME_BYTES {
        return crate::text::prefix(&name, POSTGRES_NAME_BYTES).to_owned().into();
    }
    name
}

fn is_word_byte(b: u8) -> bool {
    b.is_ascii_alphanumeric() || b == b'_' || b == b'$' || b >= 0x80
}

struct Lexer<'a> {
    sql: &'a str,
    dialect: Dialect,
    at: usize,
    in_plan: bool,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.sql.as_bytes()[self.at..]
    }

    fn skip_while(&mut self, keep: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|b| keep(**b)).count();
    }

    /// Returns whether there was a comment.
    fn skip_blanks(&mut self) -> Result<bool> {
        let mysql = self.dialect == Dialect::MySql;
        let mut comment = false;
        loop {
            self.skip_while(|b| b.is_ascii_whitespace());
            match self.rest() {
                // With a space in place of the comment, the two signs would start one.
                [b'-', b'-', b'#', ..] | [b'-', b'-', b'/', b'*', ..] if mysql => {
                    return Err(syntax_error("`--` touches a comment", "put a space after `--`"));
                }
                [b'-', b'-', next, ..] if mysql && *next > b' ' => return Ok(comment),
                [b'-', b'-', ..] => self.skip_line(),
                [b'#', ..] if mysql => self.skip_line(),
                [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] if mysql => {
                    return Err(syntax_error(
                        "MySQL runs the text in `/*! … */`",
                        "write it outside a comment",
                    ));
                }
                [b'/', b'*', ..] => self.skip_block_comment()?,
                _ => return Ok(comment),
            }
            comment = true;
        }
    }

    fn skip_line(&mut self) {
        let return_ends = self.dialect == Dialect::Postgres;
        self.skip_while(|b| b != b'\n' && !(return_ends && b == b'\r'));
    }

    fn skip_block_comment(&mut self) -> Result<()> {
        let mut depth = 0;
        loop {
            match self.rest() {
                [b'/', b'*', ..] if depth == 0 || self.dialect == Dialect::Postgres => depth += 1,
                [b'*', b'/', ..] => depth -= 1,
                [] => return Err(syntax_error("a comment is never closed", "end it with `*/`")),
                _ => {
                    self.at += 1;
                    continue;
                }
            }
            self.at += 2;
            if depth == 0 {
                return Ok(());
            }
        }
    }

    fn token(&mut self, previous: Option<&Token>) -> Result<Option<Kind>> {
        use Dialect::{MySql, Postgres, Sqlite};
        let touches = |is: fn(&Token) -> bool| {
            previous.is_some_and(|token| token.end() == self.at && is(token))
        };
        let kind = match (self.rest(), self.dialect) {
            ([], _) => return Ok(None),
            ([b'\'', ..], _) | ([b'"', ..], MySql) => self.string(0, self.dialect == MySql)?,
            ([b'e' | b'E', b'\'', ..], Postgres) => self.string(1, true)?,
            ([b'x' | b'X', b'\'', ..], _) | ([b'b' | b'B', b'\'', ..], Postgres | MySql) => {
                self.digits_string()?
            }
            ([b'u' | b'U', b'&', b'\'', ..], Postgres) => self.string(2, false)?,
            ([b'u' | b'U', b'&', b'"', ..], Postgres) => {
                return Err(syntax_error(
                    "names with Unicode escapes are not read",
                    "write the name as it is",
                ));
            }
            ([b'"', ..], _) => self.quoted(b'"', false).map(|()| Kind::Quoted)?,
            ([b'`', ..], Sqlite | MySql) => self.quoted(b'`', false).map(|()| Kind::Quoted)?,
            ([b'[', ..], Sqlite) => self.until("]", 1).map(|()| Kind::Quoted)?,
            ([b'$', ..], Postgres) if self.in_plan => self.word(),
            ([b'$', ..], Postgres) => self.dollar_string()?,
            ([b'?' | b':' | b'@' | b'$' | b'#', ..], Sqlite) | ([b'?', ..], MySql) => {
                return Err(placeholder());
            }
            ([b'@', ..] | [b':', b'=', ..], MySql) => {
                return Err(Rule::ReadOnly.refuse(
                    "variables keep state between calls and reveal the server's settings",
                    "use a literal, a subquery or a window function",
                ));
            }
            ([b'0'..=b'9', ..], MySql) if touches(|token| token.kind == Kind::Dot) => self.word(),
            ([b'.', ..], MySql)
                if touches(|token| token.is_name() && !super::keywords::is_reserved(token)) =>
            {
                self.single(Kind::Dot)
            }
            ([b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..], _) => self.number()?,
            ([first, ..], _) if is_word_byte(*first) => self.word(),
            ([b'(', ..], _) | ([b'[', ..], Postgres) => self.single(Kind::Open),
            ([b')', ..], _) | ([b']', ..], Postgres) => self.single(Kind::Close),
            ([b',', ..], _) => self.single(Kind::Comma),
            ([b'.', ..], _) => self.single(Kind::Dot),
            ([b';', ..], _) => self.single(Kind::Semicolon),
            _ => self.operator()?,
        };
        Ok(Some(kind))
    }

    fn single(&mut self, kind: Kind) -> Kind {
        self.at += 1;
        kind
    }

    fn word(&mut self) -> Kind {
        self.skip_while(is_word_byte);
        Kind::Word
    }

    fn quoted(&mut self, quote: u8, backslashes: bool) -> Result<()> {
        self.at += 1;
        loop {
            match self.rest() {
                [b'\\', _, ..] if backslashes => self.at += 2,
                [first, second, ..] if *first == quote && *second == quote => self.at += 2,
                [first, ..] => {
                    self.at += 1;
                    if *first == quote {
                        return Ok(());
                    }
                }
                [] => return Err(unclosed_quote()),
            }
        }
    }

    fn string(&mut self, prefix: usize, backslashes: bool) -> Result<Kind> {
        self.at += prefix;
        loop {
            self.quoted(self.rest()[0], backslashes)?;
            // PostgreSQL carries a string on, under the same rules, after a line break.
            let gap = self.rest().iter().take_while(|b| b.is_ascii_whitespace()).count();
            let (blanks, after) = self.rest().split_at(gap);
            let continues =
                after.first() == Some(&b'\'') && blanks.iter().any(|b| matches!(b, b'\n' | b'\r'));
            if !(continues && self.dialect == Dialect::Postgres) {
                return Ok(Kind::Text);
            }
            self.at += gap;
        }
    }

    /// `x'00ff'`: engines differ on what ends one that holds anything but digits.
    fn digits_string(&mut self) -> Result<Kind> {
        let start = self.at + 2;
        self.string(1, false)?;
        if self.sql[start..self.at - 1].bytes().all(|b| b.is_ascii_hexdigit()) {
            return Ok(Kind::Text);
        }
        Err(syntax_error(
            "a binary literal holds something other than digits",
            "write it like x'00ff'",
        ))
    }

    fn until(&mut self, end: &str, skip: usize) -> Result<()> {
        self.at +=
            skip + self.sql[self.at + skip..].find(end).ok_or_else(unclosed_quote)? + end.len();
        Ok(())
    }

    fn dollar_string(&mut self) -> Result<Kind> {
        let rest = self.rest();
        let tag = rest[1..].iter().take_while(|b| is_word_byte(**b) && **b != b'$').count();
        if rest.get(tag + 1) != Some(&b'$') || rest[1].is_ascii_digit() {
            return Err(placeholder());
        }
        self.until(&self.sql[self.at..self.at + tag + 2], tag + 2).map(|()| Kind::Text)
    }

    fn number(&mut self) -> Result<Kind> {
        let start = self.at;
        let separators = self.dialect != Dialect::MySql;
        let digits = |b: u8| b.is_ascii_digit() || (separators && b == b'_');
        if let [b'0', b'x' | b'X' | b'b' | b'B', b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F', ..] =
            self.rest()
        {
            self.at += 2;
            self.skip_while(|b| b.is_ascii_hexdigit());
        } else {
            self.skip_while(digits);
            if self.rest().first() == Some(&b'.') {
                self.at += 1;
                self.skip_while(digits);
            }
            if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
                self.rest()
            {
                self.at += 2;
                self.skip_while(digits);
            }
        }
        if !self.rest().first().is_some_and(|b| is_word_byte(*b)) {
            return Ok(Kind::Number);
        }
        self.skip_while(is_word_byte);
        Err(syntax_error(
            format!(
                "`{}` could be a number or a name",
                crate::text::prefix(&self.sql[start..self.at], 64)
            ),
            "put a space after the number, or quote the name",
        ))
    }

    fn operator(&mut self) -> Result<Kind> {
        let rest = self.rest();
        let mut length = match (rest, self.dialect) {
            ([b':', b':' | b'=', ..], Dialect::Postgres) => 2,
            ([b':', ..], Dialect::Postgres)
            | ([b'*' | b'+' | b'-', ..], Dialect::Sqlite | Dialect::MySql) => 1,
            _ => (0..rest.len().min(POSTGRES_NAME_BYTES))
                .take_while(|&at| {
                    let starts_comment = matches!(rest[at..], [b'-', b'-', ..] | [b'/', b'*', ..]);
                    let symbols: &[u8] = if self.dialect == Dialect::Postgres {
                        b"+-*/<>=~!@#%^&|`?"
                    } else {
                        b"/<>=~!%^&|"
                    };
                    symbols.contains(&rest[at]) && !starts_comment
                })
                .count(),
        };
        // `a=-1` holds two operators, unless the run could only be a user's own operator.
        if !rest[..length].iter().any(|b| b"~!@#%^&|`?".contains(b)) {
            while length > 1 && matches!(rest[length - 1], b'+' | b'-') {
                length -= 1;
            }
        }
        if length == 0 {
            let character = char::from(rest[0]).escape_debug();
            return Err(syntax_error(
                format!("`{character}` has no meaning outside quotes"),
                "remove or quote it",
            ));
        }
        self.at += length;
        Ok(Kind::Operator)
    }
}

fn unclosed_quote() -> crate::Error {
    syntax_error("a quote is never closed", "close it; a quote inside a string is written twice")
}

fn placeholder() -> crate::Error {
    syntax_error(
        "the SQL has a placeholder, and nothing to fill it with",
        "write the value into the statement",
    )
}
