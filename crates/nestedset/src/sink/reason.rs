//! Why records wait, in words.

use crate::Value;
use crate::gate::{Gate, Hold, Log};
use crate::model::Layout;

const SCOPES_SHOWN: usize = 3;

pub(super) fn of(gate: &Gate, layout: Option<&Layout>) -> Option<String> {
    let faults = || faults(&gate.log, layout);
    Some(match gate.hold()? {
        Hold::NextTransaction => "the last transaction waits for the next".into(),
        Hold::Incomplete if gate.log.validator.is_valid() => "a transaction has not ended".into(),
        Hold::Incomplete => format!("a transaction has not ended, and so far {}", faults()),
        Hold::Invalid => faults(),
        Hold::Mended => {
            "the stream was invalid, as a compacted topic is, and the transaction that \
                         mends it is not known to have ended; the next one will show that"
                .into()
        }
    })
}

fn faults(log: &Log, layout: Option<&Layout>) -> String {
    if let Some((id, columns)) = log.lacking.first_key_value() {
        return format!(
            "node {id} is new here, but the source sent no value for {columns:?} because it did \
             not change; take a new snapshot"
        );
    }
    let names = layout.map_or(&[][..], |layout| &layout.scope);
    let scopes = log.validator.broken_scopes();
    let more = scopes.len().saturating_sub(SCOPES_SHOWN);
    let shown = scopes.take(SCOPES_SHOWN).map(|(scope, report)| {
        let values = scope.iter().map(|id| Value::from(id.as_ref()));
        let pairs: Vec<_> = names.iter().zip(values).map(|(a, b)| format!("{a} {b}")).collect();
        if pairs.is_empty() {
            report.to_string()
        } else {
            format!("in {}: {report}", pairs.join(", "))
        }
    });
    let mut parts: Vec<_> = shown.collect();
    parts.extend((more > 0).then(|| format!("and in {more} more scopes")));
    if let Some(depth) = layout.and_then(|layout| layout.depth.as_ref())
        && log.validator.nodes().any(|node| node.depth.is_none() && node.left < node.right)
    {
        parts.push(format!(
            "if the source has dropped {depth:?}, say that there is no depth column"
        ));
    }
    parts.join("; ")
}
