//! Removes terminal escape sequences from a stream, as they could split a secret.

use memchr::{memchr, memchr2, memchr3};

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

#[derive(Clone, Copy, Default)]
pub(super) enum Escapes {
    #[default]
    Outside,
    /// After the escape character.
    Opened,
    /// After `ESC [`, with the last parameter byte and how many there were.
    Control(u8, usize),
    /// After `ESC [8m`, which hides text. Build servers keep their annotations there.
    Concealed,
    /// After `ESC ]`: a title or a link's target.
    Command,
}

impl Escapes {
    /// Appends the text in `input` to `text`. No sequence reaches past the end of its line.
    pub fn strip(&mut self, mut input: &[u8], text: &mut Vec<u8>) {
        while let Some(&byte) = input.first() {
            let (next, used) = match (*self, byte) {
                (_, ESCAPE) => (Self::Opened, 1),
                (Self::Outside, _) => {
                    let end = memchr(ESCAPE, input).unwrap_or(input.len());
                    text.extend_from_slice(&input[..end]);
                    (Self::Outside, end)
                }
                (_, b'\n') => (Self::Outside, 0),
                (Self::Opened, b'[') => (Self::Control(0, 0), 1),
                (Self::Opened, b']') => (Self::Command, 1),
                (Self::Opened, b' '..=b'/') => (Self::Opened, 1),
                (Self::Control(b'8', 1), b'm') => (Self::Concealed, 1),
                (Self::Control(_, count), b' '..=b'?') => (Self::Control(byte, count + 1), 1),
                (Self::Opened | Self::Control(..), _) => {
                    (Self::Outside, usize::from(byte.is_ascii_graphic()))
                }
                (Self::Command, BELL) => (Self::Outside, 1),
                (Self::Command, _) => {
                    (*self, memchr3(ESCAPE, b'\n', BELL, input).unwrap_or(input.len()))
                }
                (Self::Concealed, _) => {
                    (*self, memchr2(ESCAPE, b'\n', input).unwrap_or(input.len()))
                }
            };
            *self = next;
            input = &input[used..];
        }
    }
}
