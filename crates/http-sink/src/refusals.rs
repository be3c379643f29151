//! Tells a few bad lines from a server that refuses whatever it is sent.

use braidstream_sink::Error;

use super::answer::may_blame_a_line;

/// How many of the latest lines are judged.
const WINDOW: u32 = 100;

#[derive(Debug, Default)]
pub(super) struct Refusals {
    statuses: Vec<u16>,
    limit: u32,
    /// One bit for each line, set if it was refused. The lowest is the latest.
    latest: u128,
}

impl Refusals {
    pub(super) fn new(statuses: &[u16], limit: u8) -> Result<Self, Error> {
        match statuses.iter().find(|status| !may_blame_a_line(**status)) {
            Some(status) => Err(Error::Invalid(format!(
                "the status {status} cannot set a line aside; name those with which the server \
                 refuses a line's content, such as 400 and 422"
            ))),
            None => Ok(Self { statuses: statuses.to_vec(), limit: limit.into(), latest: 0 }),
        }
    }

    pub(super) fn blames_a_line(&self, status: u16) -> bool {
        self.statuses.contains(&status)
    }

    pub(super) fn note_accepted(&mut self, lines: usize) {
        self.latest <<= lines.min(WINDOW as usize);
    }

    /// Fails if there have been too many, with the rest of a sentence.
    pub(super) fn note_refused(&mut self) -> Result<(), String> {
        self.latest = (self.latest << 1 | 1) & ((1 << WINDOW) - 1);
        match self.latest.count_ones() {
            count if count <= self.limit => Ok(()),
            count => {
                Err(format!("to {count} of the last {WINDOW} lines, so it is probably broken"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survives(limit: u8, good_lines_between: usize) -> bool {
        let mut refusals = Refusals::new(&[400], limit).unwrap();
        (0..1_000).all(|_| {
            refusals.note_accepted(good_lines_between);
            refusals.note_refused().is_ok()
        })
    }

    #[test]
    fn the_limit_is_a_share_of_the_latest_lines() {
        assert!(survives(20, 4) && !survives(20, 3));
        assert!(survives(1, 99) && survives(1, 5_000) && !survives(1, 98));
        assert!(survives(100, 0) && !survives(99, 0));
    }
}
