//! Parses HCL as Terraform does. The spans of the result fit the text that was given.

use hcl_edit::parser::Error;
use hcl_edit::structure::Body;

/// The parser rejects two things that Terraform takes: a byte order mark, and a repeated key in an object. Each is
/// overwritten, in a copy, by something just as long.
pub fn parse(text: &str) -> Result<Body, Error> {
    let mut copy = text.strip_prefix('\u{feff}').map_or_else(|| text.to_owned(), |rest| format!("   {rest}"));
    // The search for more repeats starts at the block of the last, or many of them would take quadratic time.
    let mut from = 0;
    loop {
        let parsed = copy[from..].parse::<Body>();
        let repeat = parsed.as_ref().err().filter(|error| error.message().contains("redefined object key"));
        match repeat.map(|error| from + error.location().offset()) {
            Some(key) if rename(&mut copy, key) => from = block_start(&copy, key),
            _ if from == 0 => return parsed,
            _ => from = 0,
        }
    }
}

/// Gives the key that begins at `key` another first letter. False once there is none left to try.
fn rename(text: &mut String, key: usize) -> bool {
    let Some((at, letter)) = text[key..].char_indices().find(|(_, letter)| letter.is_alphanumeric()) else {
        return false;
    };
    let next = match letter {
        'Z' => return false,
        'A'..='Y' => char::from(letter as u8 + 1),
        _ => 'A',
    };
    text.replace_range(key + at..key + at + letter.len_utf8(), &next.to_string().repeat(letter.len_utf8()));
    true
}

fn block_start(text: &str, within: usize) -> usize {
    let starts = text[..within].rmatch_indices('\n').map(|(newline, _)| newline + 1);
    starts.into_iter().find(|start| text[*start..].starts_with(|first: char| first.is_ascii_lowercase())).unwrap_or(0)
}
