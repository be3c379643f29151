//! What the servers and the bare clients send.

use prost::Message;

pub(crate) fn text(random: &mut fastrand::Rng, length: usize) -> String {
    (0..length).map(|_| random.alphanumeric()).collect()
}

/// With gRPC's flag byte and length.
pub(crate) fn framed(message: &impl Message) -> Vec<u8> {
    [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat()
}
