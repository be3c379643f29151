//! libpq's password file, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::path::Path;

/// The password of the first line that fits. The file is read each time, so it can be rotated.
pub(crate) fn look_up(file: &Path, wanted: [&str; 4]) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata().ok()?) & 0o077 != 0 {
        tracing::warn!("ignoring {}, which others can read; give it mode 0600", file.display());
        return None;
    }
    find(&String::from_utf8_lossy(&std::fs::read(file).ok()?), wanted)
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    lines.map(fields).find_map(|fields| {
        let fits = fields.iter().zip(wanted).all(|(field, it)| field == "*" || field == it);
        fields.into_iter().nth(4).filter(|_| fits)
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(c) = chars.next() {
        match c {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(chars.next().unwrap_or(c)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_fits_gives_the_password() {
        let text =
            "\u{feff}#*:*:*:*:comment\r\n\r\ndb:1:shop\r\n\\:\\:1:*:*:app:a\\:b\\\\\r\n*:1:*:*:any";
        let find = |host, port| super::find(text, [host, port, "shop", "app"]);
        assert_eq!(find("::1", "1").unwrap(), "a:b\\");
        assert_eq!(find("db", "1").unwrap(), "any");
        assert_eq!(find("db", "2"), None);
    }
}
