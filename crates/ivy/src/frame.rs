//! The wire format: `type SP number STX payload LF`, with no length and no escapes.

use std::io;

use bytes::BytesMut;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder};

const MAX_PAYLOAD_BYTES: usize = 128 << 10;
const MAX_HEAD_BYTES: usize = 32;

const STX: char = '\u{2}';
const ETX: char = '\u{3}';

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    Goodbye,
    Subscribe {
        id: i64,
        regex: String,
    },
    Message {
        id: i64,
        captures: Vec<String>,
    },
    Error {
        number: i64,
        text: String,
    },
    Unsubscribe {
        id: i64,
    },
    HandshakeEnds,
    HandshakeBegins {
        port: u16,
        name: String,
    },
    Direct {
        number: i64,
        text: String,
    },
    Die,
    Ping(i64),
    Pong(i64),
    /// Of a type that a later version of the protocol may have.
    Unknown(u8),
}

impl Frame {
    /// Agents in C send any bytes, so what is not UTF-8 is replaced and not refused.
    fn parse(line: &[u8]) -> Option<Self> {
        let line = String::from_utf8_lossy(line);
        let (head, payload) = line.split_once(STX)?;
        let (kind, number) = head.split_once(' ')?;
        let number: i64 = number.parse().ok()?;
        Some(match kind.parse().ok()? {
            0 => Self::Goodbye,
            1 => Self::Subscribe { id: number, regex: payload.into() },
            2 => {
                let captures = payload.split_terminator(ETX).map(Into::into).collect();
                Self::Message { id: number, captures }
            }
            3 => Self::Error { number, text: payload.into() },
            4 => Self::Unsubscribe { id: number },
            5 => Self::HandshakeEnds,
            6 => Self::HandshakeBegins { port: number.try_into().ok()?, name: payload.into() },
            7 => Self::Direct { number, text: payload.into() },
            8 => Self::Die,
            9 => Self::Ping(number),
            10 => Self::Pong(number),
            other => Self::Unknown(other),
        })
    }

    /// The type, the number and the texts of the payload.
    fn parts(&self) -> (u8, i64, &[String]) {
        use std::slice::from_ref;
        match self {
            Self::Goodbye => (0, 0, &[]),
            Self::Subscribe { id, regex } => (1, *id, from_ref(regex)),
            Self::Message { id, captures } => (2, *id, captures),
            Self::Error { number, text } => (3, *number, from_ref(text)),
            Self::Unsubscribe { id } => (4, *id, &[]),
            Self::HandshakeEnds => (5, 0, &[]),
            Self::HandshakeBegins { port, name } => (6, (*port).into(), from_ref(name)),
            Self::Direct { number, text } => (7, *number, from_ref(text)),
            Self::Die => (8, 0, &[]),
            Self::Ping(number) => (9, *number, &[]),
            Self::Pong(number) => (10, *number, &[]),
            Self::Unknown(kind) => (*kind, 0, &[]),
        }
    }

    /// Whether a peer would read it back as this one frame.
    pub(crate) fn can_travel(&self) -> bool {
        let (_, _, texts) = self.parts();
        texts.iter().map(|text| text.len() + 1).sum::<usize>() <= MAX_PAYLOAD_BYTES
            && !texts.iter().any(|text| text.contains(['\n', '\0', STX, ETX]))
    }

    /// Leaves out what cannot travel, so that no text can pass for a frame of its own.
    pub(crate) fn write_to(&self, bytes: &mut BytesMut) {
        if !self.can_travel() {
            return tracing::warn!(
                "Ivy cannot carry a text with LF, NUL, STX or ETX, or a long one"
            );
        }
        let (kind, number, texts) = self.parts();
        bytes.extend_from_slice(format!("{kind} {number}{STX}").as_bytes());
        for text in texts {
            bytes.extend_from_slice(text.as_bytes());
            if matches!(self, Self::Message { .. }) {
                bytes.extend_from_slice(&[ETX as u8]);
            }
        }
        bytes.extend_from_slice(b"\n");
    }
}

pub(crate) struct FrameDecoder(AnyDelimiterCodec);

impl Default for FrameDecoder {
    fn default() -> Self {
        let limit = MAX_HEAD_BYTES + MAX_PAYLOAD_BYTES;
        Self(AnyDelimiterCodec::new_with_max_length(b"\n".into(), b"\n".into(), limit))
    }
}

impl Decoder for FrameDecoder {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Frame>> {
        let line = self.0.decode(bytes).map_err(|error| match error {
            AnyDelimiterCodecError::MaxChunkLengthExceeded => {
                io::Error::other(format!("a frame has over {MAX_PAYLOAD_BYTES} bytes"))
            }
            AnyDelimiterCodecError::Io(error) => error,
        })?;
        let malformed = || io::Error::other("a frame is malformed");
        line.map(|line| Frame::parse(&line).ok_or_else(malformed)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SESSION: &[u8] = b"6 56411\x02PY\n1 0\x02^in (.*)\n5 0\x02\n2 7\x02\x03b\x03\x03\n\
        2 8\x02\n7 -1\x02caf\xC3\xA9\n3 2\x02bad\n4 0\x02\n9 1\x02\n10 1\x02\n8 0\x02\n11 0\x02\n0 0\x02\n";

    fn encode(frames: impl IntoIterator<Item = Frame>) -> BytesMut {
        let mut bytes = BytesMut::new();
        frames.into_iter().for_each(|frame| frame.write_to(&mut bytes));
        bytes
    }

    /// The frames up to the first fault, and whether there is one.
    fn decode(bytes: &[u8], read_size: usize) -> (Vec<Frame>, bool) {
        let (mut codec, mut buffer, mut frames) =
            (FrameDecoder::default(), BytesMut::new(), Vec::new());
        for read in bytes.chunks(read_size) {
            buffer.extend_from_slice(read);
            while let Some(frame) = codec.decode(&mut buffer).transpose() {
                let Ok(frame) = frame else { return (frames, true) };
                frames.push(frame);
            }
        }
        (frames, false)
    }

    #[test]
    fn a_session_is_written_back_as_it_was_read() {
        let (frames, _) = decode(SESSION, 1);
        assert_eq!(
            frames[3],
            Frame::Message { id: 7, captures: ["", "b", ""].map(Into::into).into() }
        );
        assert_eq!(encode(frames), SESSION);
    }

    #[test]
    fn a_missing_last_etx_and_bytes_that_are_not_utf8_are_accepted() {
        let captures = vec!["a".into(), "caf\u{FFFD}".into()];
        assert_eq!(decode(b"2 1\x02a\x03caf\xE9\n", 64).0, [Frame::Message { id: 1, captures }]);
    }

    #[test]
    fn an_endless_frame_is_refused_before_it_ends() {
        assert_eq!(decode(&vec![b'2'; 2 * MAX_PAYLOAD_BYTES], 4096), (vec![], true));
    }

    #[test]
    fn mutated_bytes_give_the_same_frames_however_they_arrive_and_none_can_forge_another() {
        let mut random = fastrand::Rng::with_seed(2010);
        let (mut faults, mut untravelled) = (0, 0);
        for _ in 0..3000 {
            let mut bytes = SESSION.to_vec();
            for _ in 0..random.usize(1..4) {
                let (at, any) = (random.usize(..bytes.len()), random.u8(..));
                let byte = random.choice([any, 0, 2, 3, b'\n', b' ', b'-', b'9']).unwrap();
                match random.u8(..4) {
                    0 => bytes[at] = byte,
                    1 => bytes.insert(at, byte),
                    2 => drop(bytes.splice(at..at, [byte; 25])),
                    _ => drop(bytes.remove(at)),
                }
            }
            let (frames, is_faulty) = decode(&bytes, bytes.len());
            assert_eq!(decode(&bytes, random.usize(1..20)), (frames.clone(), is_faulty));
            let travelling = Vec::from_iter(frames.iter().filter(|f| f.can_travel()).cloned());
            faults += usize::from(is_faulty);
            untravelled += frames.len() - travelling.len();
            assert_eq!(decode(&encode(frames), 64), (travelling, false), "{bytes:?}");
        }
        assert!((100..2900).contains(&faults) && untravelled > 10, "{faults} {untravelled}");
    }
}
