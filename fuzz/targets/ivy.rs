//! What an Ivy peer sends.
#![no_main]

#[path = "../../crates/ivy/src/frame.rs"]
mod frame;

use bytes::BytesMut;
use frame::{Frame, FrameDecoder};
use tokio_util::codec::Decoder;

/// The frames up to the first fault.
fn decode(bytes: &[u8], read_size: usize) -> Vec<Frame> {
    let (mut codec, mut buffer, mut frames) =
        (FrameDecoder::default(), BytesMut::new(), Vec::new());
    for read in bytes.chunks(read_size) {
        buffer.extend_from_slice(read);
        while let Some(frame) = codec.decode(&mut buffer).transpose() {
            let Ok(frame) = frame else { return frames };
            frames.push(frame);
        }
    }
    frames
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut frames = decode(bytes, usize::MAX);
    assert_eq!(decode(bytes, 3), frames, "it matters how the bytes were split");
    let mut written = BytesMut::new();
    frames.iter().for_each(|frame| frame.write_to(&mut written));
    frames.retain(Frame::can_travel);
    assert_eq!(decode(&written, usize::MAX), frames);
});
