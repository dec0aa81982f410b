//! How a rule's pattern is read as a regex.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::Hir;

const MAX_SOURCE: usize = 4096;

pub fn parse(source: &str) -> Result<Hir, String> {
    let source = with_loose_spaces(source);
    if source.len() > MAX_SOURCE {
        return Err(format!("a pattern is longer than the limit of {MAX_SOURCE} bytes"));
    }
    let mut parser = ParserBuilder::new().unicode(false).utf8(false).multi_line(true).build();
    parser.parse(&source).map_err(|error| error.to_string())
}

/// Messages double their spaces after punctuation and numbers, and whoever pastes them undoes
/// it. So a space matches a run of spaces, except between two letters. A terminal pads the lines
/// that are copied from it, so blanks may come before the end of any.
fn with_loose_spaces(source: &str) -> String {
    let mut result = String::with_capacity(source.len() + 8);
    let mut characters = source.chars().peekable();
    let (mut class_depth, mut after_letter) = (0_usize, false);
    while let Some(character) = characters.next() {
        let is_line_break = character == '\\' && characters.peek() == Some(&'n');
        if class_depth == 0 && (character == '$' || is_line_break) {
            result.push_str(r"[ \t]*");
        }
        result.push(character);
        match character {
            '\\' => result.extend(characters.next()),
            '[' => class_depth += 1,
            ']' => class_depth = class_depth.saturating_sub(1),
            ' ' if class_depth == 0 => {
                while characters.next_if_eq(&' ').is_some() {}
                let next = characters.peek().copied().unwrap_or('.');
                let opens_words = characters.clone().take(3).eq("(?:".chars());
                let between_letters = after_letter && (next.is_ascii_alphabetic() || opens_words);
                if !between_letters && !matches!(next, '?' | '*' | '+' | '{') {
                    result.push('+');
                }
            }
            _ => {}
        }
        after_letter = character.is_ascii_alphabetic() || after_letter && character == ')';
    }
    result
}
