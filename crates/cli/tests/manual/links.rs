//! Relative links, and their anchors.

use regex::Regex;

use crate::assert_none;
use crate::page::{Page, root};

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
}

fn resolves(from: &str, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let folder = from.rfind('/').map_or("", |slash| &from[..=slash]);
    let name = if file.is_empty() { from.to_owned() } else { format!("{folder}{file}") };
    let is_wanted = |line: &str| line.starts_with('#') && anchor(line) == wanted;
    root().join(&name).exists()
        && (wanted.is_empty() || Page::read(&name).prose.lines().any(is_wanted))
}

#[test]
fn every_link_resolves() {
    let (link, mut faults) = (Regex::new(r"\]\(([^):]+)\)").unwrap(), Vec::new());
    for Page { name, prose, .. } in Page::all() {
        for (_, [link]) in link.captures_iter(&prose).map(|found| found.extract()) {
            faults.extend((!resolves(&name, link)).then(|| format!("{name}: no {link}")));
        }
    }
    assert_none(faults);
}

#[test]
fn the_index_leads_to_every_page() {
    let index = Page::read("docs/README.md").prose;
    assert_none(Page::all().iter().filter_map(|page| {
        let file = page.name.strip_prefix("docs/").filter(|file| *file != "README.md")?;
        (!index.contains(&format!("]({file}"))).then(|| format!("the index lacks {file}"))
    }));
}
