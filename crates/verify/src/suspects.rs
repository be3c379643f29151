//! Telling a wrong row from one whose latest write is still on its way. No I/O.

use crate::comparison::Image;

/// A row that has differed.
#[derive(Debug, Default)]
pub(crate) struct Suspect {
    /// For each column that is still in doubt, its place and what the copy held at the last look.
    doubts: Option<Vec<(usize, Option<String>)>>,
    has_followed: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Equal,
    /// It never stood still to be compared, and the copy was rewritten as it changed.
    Busy,
    /// These places differ, though nothing has been written to them that the copy could lack.
    Wrong(Vec<usize>),
    Undecided,
}

impl Suspect {
    /// Takes one more look. `is_touched` says whether a place has been written to between the
    /// consumer's watermark before the look, and the look's end.
    pub(crate) fn judge(
        &mut self,
        [bigtable, copy]: [&Image; 2],
        is_touched: impl Fn(usize) -> bool,
    ) -> Verdict {
        let differing = (0..copy.0.len()).filter(|place| bigtable.0[*place] != copy.0[*place]);
        let wrong = Vec::from_iter(differing.clone().filter(|place| !is_touched(*place)));
        if !wrong.is_empty() {
            return Verdict::Wrong(wrong);
        }
        let mut doubts = Vec::from_iter(differing.map(|place| (place, copy.0[place].clone())));
        if let Some(before) = &self.doubts {
            // A place that was not in doubt has been equal. One that has changed has been rewritten.
            doubts.retain(|doubt| {
                let earlier = before.iter().find(|(place, _)| *place == doubt.0);
                self.has_followed |= earlier.is_some_and(|earlier| earlier != doubt);
                earlier == Some(doubt)
            });
        }
        match self.doubts.insert(doubts).is_empty() {
            true if self.has_followed => Verdict::Busy,
            true => Verdict::Equal,
            false => Verdict::Undecided,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    /// Each look is Bigtable's columns, the copy's, and a `*` for each that was written to.
    fn check(looks: &[[&str; 3]], expected: Verdict) {
        let image = |text: &str| Image(text.chars().map(|it| Some(it.to_string())).collect());
        let mut suspect = Suspect::default();
        let mut verdicts = Vec::from_iter(looks.iter().map(|[bigtable, copy, touched]| {
            suspect
                .judge([&image(bigtable), &image(copy)], |place| touched.as_bytes()[place] == b'*')
        }));
        assert_eq!(verdicts.pop(), Some(expected), "{looks:?}");
        assert!(verdicts.iter().all(|verdict| *verdict == Undecided), "{looks:?}");
    }

    #[test]
    fn a_column_is_wrong_only_if_nothing_was_written_to_it() {
        check(&[["12", "12", "--"]], Equal);
        check(&[["12", "13", "--"]], Wrong(vec![1]));
        check(&[["52", "43", "*-"]], Wrong(vec![1]));
        check(&[["2", "1", "*"], ["2", "2", "-"]], Equal);
        check(&[["2", "1", "*"], ["2", "1", "-"]], Wrong(vec![0]));
    }

    #[test]
    fn a_hot_column_passes_only_if_its_copy_moves() {
        check(&[["2", "1", "*"], ["4", "3", "*"]], Busy);
        check(&[["2", "1", "*"], ["4", "1", "*"]], Undecided);
        check(&[["22", "11", "**"], ["44", "31", "**"]], Undecided);
        check(&[["21", "11", "*-"], ["22", "21", "-*"]], Equal);
    }
}
