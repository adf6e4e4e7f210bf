//! Splits SQL into tokens by each engine's own rules, and refuses what they could read two ways.

mod foreign;

use std::borrow::Cow;
use std::ops::Range;

pub use foreign::without_values;

use super::dialect::{Text, lower_ascii};
use super::inquiry::is_session_variable;
use super::syntax_error;
use crate::config::Dialect;
use crate::{Result, Rule};

const MAX_BYTES: usize = 256 * 1024;
const MAX_DEPTH: usize = 100;
const VERTICAL_TAB: u8 = 0x0b;
const LONGEST_OPERATOR: usize = 63;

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
    /// Whether the parser found that it declares an alias or names a table.
    pub is_declared: bool,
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

/// The tokens of `span` that are in no brackets of its own, and those brackets' opening ones.
pub fn outermost<'t>(tokens: &'t [Token], span: Range<usize>) -> impl Iterator<Item = usize> + 't {
    let next = |at: &usize| tokens.get(*at).map(|token| token.partner + 1);
    std::iter::successors(Some(span.start), next).take_while(move |at| *at < span.end)
}

/// A catalog's name as [`Token::name`] would hold it.
pub fn fold(name: &str, dialect: Dialect) -> Cow<'_, str> {
    (dialect.rules().names.fold)(name)
}

/// Whether some server might take the two names for one, whatever its locale and collation.
pub fn could_be(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().map(base_letter).eq(b.chars().map(base_letter))
}

/// A character without its case and accents.
fn base_letter(c: char) -> char {
    let mut base = None;
    unicode_normalization::char::decompose_canonical(c, |part| base = base.or(Some(part)));
    // Hangul falls apart into letters, and not into a letter and its accents.
    let base = base.filter(|_| !('\u{ac00}'..='\u{d7a3}').contains(&c)).unwrap_or(c);
    let upper = base.to_uppercase().next().unwrap_or(base);
    upper.to_lowercase().next().unwrap_or(upper)
}

/// Who wrote a text, which decides the limits that it is held to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Agent,
    /// The host or the database, whose texts may be longer and deeper, and may read slots.
    Host,
    /// A trigger or function, which also has variables and labels.
    Routine,
}

pub fn lex(sql: &str, dialect: Dialect) -> Result<Vec<Token<'_>>> {
    lex_by(Author::Agent, sql, dialect)
}

/// For the host's own form of a statement, and for what the database says of its plans and views.
pub fn lex_own(sql: &str, dialect: Dialect) -> Result<Vec<Token<'_>>> {
    lex_by(Author::Host, sql, dialect)
}

pub(super) fn lex_by(author: Author, sql: &str, dialect: Dialect) -> Result<Vec<Token<'_>>> {
    if sql.len() > MAX_BYTES && author == Author::Agent {
        return Err(Rule::SizeLimit.refuse(
            format!("the SQL has {} bytes, and at most {MAX_BYTES} are read", sql.len()),
            "send a shorter statement, or split the work",
        ));
    }
    if sql.contains('\0') {
        return Err(syntax_error("the SQL holds a NUL character", "remove it"));
    }
    let at = if sql.starts_with('\u{feff}') { 3 } else { 0 };
    tokenize(Lexer { sql, rules: &dialect.rules().text, at, author }, dialect)
}

fn tokenize(mut lexer: Lexer<'_>, dialect: Dialect) -> Result<Vec<Token<'_>>> {
    let Lexer { sql, rules, author, .. } = lexer;
    let mut tokens: Vec<Token> = Vec::with_capacity(32);
    let (mut open, mut cases) = (Vec::new(), 0_usize);
    loop {
        let after_comment = lexer.skip_blanks()?;
        let start = lexer.at;
        let previous = tokens.last();
        let Some(mut kind) = lexer.token(previous)? else { break };
        if rules.strings_as_names && sql[start..].starts_with('\'') {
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
        let mut token = Token {
            kind,
            text,
            start,
            name: text.into(),
            partner: index,
            after_comment,
            is_label,
            is_declared: false,
        };
        token.name = comparable_name(&token, dialect);
        let nests = kind == Kind::Open || token.is("case");
        match kind {
            _ if nests && open.len() + cases >= MAX_DEPTH && author == Author::Agent => {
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
    let naming = &dialect.rules().names;
    let name = match token.kind {
        Kind::Word if naming.lowers_words => lower_ascii(token.text),
        Kind::Word => fold(token.text, dialect),
        Kind::Quoted => fold(&token.unquoted(), dialect).into_owned().into(),
        _ => return token.text.into(),
    };
    if name.len() > naming.longest {
        return crate::text::prefix(&name, naming.longest).to_owned().into();
    }
    name
}

fn is_word_byte(b: u8) -> bool {
    b.is_ascii_alphanumeric() || b == b'_' || b == b'$' || b >= 0x80
}

/// That of a variable's name, which may hold dots.
fn name_length(text: &[u8]) -> usize {
    text.iter().take_while(|b| is_word_byte(**b) || **b == b'.').count()
}

struct Lexer<'a> {
    sql: &'a str,
    rules: &'static Text,
    at: usize,
    author: Author,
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
        let mysql = self.rules.mysql_comments;
        let mut comment = false;
        loop {
            self.skip_while(|b| b.is_ascii_whitespace() || b == VERTICAL_TAB);
            match self.rest() {
                // With a space in place of the comment, the two signs would start one.
                [b'-', b'-', b'#', ..] | [b'-', b'-', b'/', b'*', ..] if mysql => {
                    return Err(syntax_error("`--` touches a comment", "put a space after `--`"));
                }
                [b'-', b'-', next, ..] if mysql && *next > b' ' && *next != 0x7f => {
                    return Ok(comment);
                }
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
        let ends = self.rules.line_ends;
        self.skip_while(|b| !ends.contains(&b));
    }

    fn skip_block_comment(&mut self) -> Result<()> {
        let mut depth = 0;
        loop {
            match self.rest() {
                [b'/', b'*', ..] if depth == 0 || self.rules.nested_comments => depth += 1,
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
        let rules = self.rules;
        let touches = |is: fn(&Token) -> bool| {
            previous.is_some_and(|token| token.end() == self.at && is(token))
        };
        let kind = match self.rest() {
            [] => return Ok(None),
            [first, ..] if rules.string_quotes.contains(first) => {
                self.string(0, rules.backslash_escapes)?
            }
            [b'e' | b'E', b'\'', ..] if rules.extended_strings => self.string(1, true)?,
            [b'x' | b'X', b'\'', ..] => self.digits_string()?,
            [b'b' | b'B', b'\'', ..] if rules.bit_strings => self.digits_string()?,
            [b'u' | b'U', b'&', b'\'', ..] if rules.extended_strings => self.string(2, false)?,
            [b'u' | b'U', b'&', b'"', ..] if rules.extended_strings => {
                return Err(syntax_error(
                    "names with Unicode escapes are not read",
                    "write the name as it is",
                ));
            }
            [b'[', ..] if rules.name_quotes.contains(&b'[') => {
                self.until("]", 1).map(|()| Kind::Quoted)?
            }
            [first, ..] if rules.name_quotes.contains(first) => {
                self.quoted(*first, false).map(|()| Kind::Quoted)?
            }
            [b'$', b'0'..=b'9', ..] if self.author != Author::Agent => self.word(),
            [b'$', ..] if rules.extended_strings => self.dollar_string()?,
            [first, ..] if rules.placeholders.contains(first) => return Err(placeholder()),
            [b'@', ..] if rules.variables && self.author != Author::Agent => {
                // To everything that reads tokens, a slot is a constant.
                self.skip_while(|b| b == b'@');
                self.at += name_length(self.rest());
                Kind::Text
            }
            [b'@', b'@', name @ ..]
                if rules.variables
                    && is_session_variable(&self.sql[self.at..][..2 + name_length(name)]) =>
            {
                self.at += 2 + name_length(name);
                Kind::Text
            }
            [b':', next @ ..] if rules.variables && self.author == Author::Routine => {
                self.at += usize::from(next.starts_with(b"="));
                self.single(Kind::Operator)
            }
            [b'@', ..] | [b':', b'=', ..] if rules.variables => {
                return Err(Rule::ReadOnly.refuse(
                    "variables keep state between calls and reveal the server's settings",
                    "use a literal, a subquery or a window function; SHOW VARIABLES lists the settings, most of which read as @@global.name",
                ));
            }
            [b'0'..=b'9', ..]
                if rules.digits_start_names && touches(|token| token.kind == Kind::Dot) =>
            {
                self.word()
            }
            [b'.', ..]
                if rules.digits_start_names
                    && touches(|token| token.is_name() && !super::keywords::is_reserved(token)) =>
            {
                self.single(Kind::Dot)
            }
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number()?,
            [first, ..] if is_word_byte(*first) => self.word(),
            [b'(', ..] => self.single(Kind::Open),
            [b')', ..] => self.single(Kind::Close),
            [b'[', ..] if rules.subscripts_and_casts => self.single(Kind::Open),
            [b']', ..] if rules.subscripts_and_casts => self.single(Kind::Close),
            [b',', ..] => self.single(Kind::Comma),
            [b'.', ..] => self.single(Kind::Dot),
            [b';', ..] => self.single(Kind::Semicolon),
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
            if !(continues && self.rules.extended_strings) {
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
        let separators = self.rules.digit_separators;
        let digits = |b: u8| b.is_ascii_digit() || (separators && b == b'_');
        if let [
            b'0',
            b'x' | b'X' | b'b' | b'B' | b'o' | b'O',
            b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F',
            ..,
        ] = self.rest()
        {
            self.at += 2;
            self.skip_while(|b| b.is_ascii_hexdigit() || digits(b));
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
        let mut length = match rest {
            [b':', b':' | b'=', ..] if self.rules.subscripts_and_casts => 2,
            [first, ..] if self.rules.single_symbols.contains(first) => 1,
            _ => (0..rest.len().min(LONGEST_OPERATOR))
                .take_while(|&at| {
                    let starts_comment = matches!(rest[at..], [b'-', b'-', ..] | [b'/', b'*', ..]);
                    self.rules.operator_symbols.contains(&rest[at]) && !starts_comment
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
