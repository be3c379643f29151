//! Mappings in a file, one to a line.

use braidstream_tabular::Text;

use crate::{Error, Mapping};

/// Reads one mapping from each line. Blank lines, and those that begin with `#`, are passed over.
///
/// Blanks around the `:` and the `=` are no part of a name, and a line may be in quotes.
pub fn read_mappings(file: &[u8]) -> Result<Vec<Mapping>, Error> {
    let unreadable = |error: braidstream_tabular::Error| Error::Mapping(error.to_string());
    let (mut text, mut mappings) = (Text::of_bytes(file).map_err(unreadable)?, Vec::new());
    while let Some((number, line)) = text.next_line().map_err(unreadable)? {
        if !line.starts_with('#') {
            let at_line = |error| Error::Mapping(format!("line {number}: {error}"));
            mappings.push(mapping(line).map_err(at_line)?);
        }
    }
    Ok(mappings)
}

fn mapping(line: &str) -> Result<Mapping, Error> {
    let unquoted = ['\'', '"'].into_iter().find_map(|it| line.strip_prefix(it)?.strip_suffix(it));
    let line = unquoted.unwrap_or(line);
    let parts =
        line.rsplit_once('=').and_then(|(cell, column)| Some((cell.split_once(':')?, column)));
    let Some(((family, qualifier), column)) = parts else { return line.parse() };
    let (family, qualifier) = (family.trim(), qualifier.trim());
    // Such a column would be null in every row, and nothing would say why.
    if family.is_empty() || !family.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    {
        return Err(Error::Mapping(format!(
            "{family:?} is no family, whose name is made of letters, digits, dots, _ and -"
        )));
    }
    let column = Vec::from_iter(column.split_whitespace()).join(" ").to_lowercase();
    format!("{family}:{qualifier}={column}").parse()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let expected = ["cf:Größe=size int", "cf:n=n bigint big-endian"];
        let clean = expected.join("\n");
        let utf16 =
            "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes);
        for file in [
            clean.clone().into_bytes(),
            utf16.collect(),
            b"cf:Gr\xf6\xdfe=size int\r\ncf:n=n bigint big-endian\r\n".to_vec(),
            "\u{feff}# Users\n\n cf : Größe = Size\tINT \r'cf:n=n  bigint  BIG-ENDIAN'\n\n".into(),
        ] {
            let read = read_mappings(&file).unwrap();
            assert_eq!(Vec::from_iter(read.iter().map(Mapping::to_string)), expected);
        }
    }

    #[test]
    fn a_wrong_line_is_named() {
        for (file, message) in [
            ("cf:a=a int\n\nMy columns", "line 3: cannot map \"My columns\""),
            ("--column cf:a=a int", "line 1: \"--column cf\" is no family"),
            ("cf:a=a itn", "expected a type"),
        ] {
            let error = read_mappings(file.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
