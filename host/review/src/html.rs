//! Markup into which text can only get escaped.

use leine_policy::text::{is_hidden, visible_line};
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Html(pub String);

/// Fills each `{}` of a literal template with a [`Fill`].
macro_rules! html {
    ($template:literal $(, $fill:expr)* $(,)?) => {
        // Behind `concat!`, a template cannot capture a variable and so bypass the escaping.
        $crate::html::Html(format!(concat!($template) $(, $crate::html::Fill::markup(&$fill))*))
    };
}
pub(crate) use html;

pub trait Fill {
    fn markup(&self) -> String;
}

/// Text between tags. Hidden characters are spelled out and marked.
impl Fill for str {
    fn markup(&self) -> String {
        let mut markup = String::with_capacity(self.len());
        for c in self.chars() {
            if is_hidden(c) && c != '\n' && c != '\t' {
                markup.push_str("<mark title=\"A hidden character\">");
                markup.push_str(&visible_line(c.encode_utf8(&mut [0; 4])));
                markup.push_str("</mark>");
            } else {
                push_escaped(&mut markup, c);
            }
        }
        markup
    }
}

/// The value of a quoted attribute, which the browser hands back unchanged.
pub struct Attribute<'a>(pub &'a str);

impl Fill for Attribute<'_> {
    fn markup(&self) -> String {
        let mut markup = String::with_capacity(self.0.len());
        self.0.chars().for_each(|c| push_escaped(&mut markup, c));
        markup
    }
}

fn push_escaped(markup: &mut String, c: char) {
    match c {
        '&' | '<' | '>' | '"' | '\'' | '\r' => markup.push_str(&format!("&#{};", u32::from(c))),
        _ => markup.push(c),
    }
}

impl Fill for String {
    fn markup(&self) -> String {
        self.as_str().markup()
    }
}

impl Fill for u64 {
    fn markup(&self) -> String {
        self.to_string()
    }
}

impl Fill for Html {
    fn markup(&self) -> String {
        self.0.clone()
    }
}

impl<T: Fill + ?Sized> Fill for &T {
    fn markup(&self) -> String {
        T::markup(self)
    }
}

impl<T: Fill> Fill for Option<T> {
    fn markup(&self) -> String {
        self.as_ref().map(T::markup).unwrap_or_default()
    }
}

pub fn each<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> Html) -> Html {
    Html(items.into_iter().map(show).map(|html| html.0).collect())
}
