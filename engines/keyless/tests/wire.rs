//! Seeded properties of the frame format, and of the DER that names keys.

use fastrand::Rng;
use keyless::public_key::{KeyType, PublicKey, rsa_bits};
use keyless::scheme::{SCHEMES, Scheme};
use keyless::wire::{self, BadHeader, Frame, KeyId, MAX_FRAME_BYTES, Message, Refusal, TooLong};

const SEEDS: u64 = 300;

struct Sample {
    id: u32,
    opcode: u8,
    payload: Vec<u8>,
    key: Option<KeyId>,
    function: Vec<u8>,
}

impl Sample {
    fn new(random: &mut Rng) -> Self {
        let longest = [0, 40, 1100, 16_000][random.usize(..4)];
        Self {
            id: random.u32(..),
            opcode: random.u8(..),
            payload: bytes(random, longest),
            key: random.bool().then(|| [(); 20].map(|()| random.u8(..))),
            function: bytes(random, 3),
        }
    }

    fn message(&self) -> Message<'_> {
        Message {
            opcode: self.opcode,
            payload: &self.payload,
            key: self.key.as_ref(),
            function: &self.function,
        }
    }
}

fn bytes(random: &mut Rng, longest: usize) -> Vec<u8> {
    let mut bytes = vec![0; random.usize(..=longest)];
    random.fill(&mut bytes);
    bytes
}

fn written(id: u32, message: &Message) -> Vec<u8> {
    let mut stream = Vec::new();
    message.write(id, &mut stream).unwrap();
    stream
}

fn item(tag: u8, value: &[u8]) -> Vec<u8> {
    [&[tag][..], &(value.len() as u16).to_be_bytes(), value].concat()
}

#[test]
fn a_request_has_the_protocols_bytes() {
    let request = SCHEMES[0].0.request(&[7; 20], &[9; 32]).unwrap();
    let expected = [
        &[1, 0, 0x03, 0xf8, 0x0a, 0x0b, 0x0c, 0x0d][..],
        &[0x11, 0, 1, 0x35],
        &[0x12, 0, 32],
        &[9; 32],
        &[0x04, 0, 20],
        &[7; 20],
        &[0x20, 0x03, 0xb7],
        &[0; 951],
    ];
    assert_eq!(written(0x0a0b_0c0d, &request), expected.concat());
}

#[test]
fn messages_read_back_however_the_stream_is_cut() {
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let samples: Vec<_> = (0..5).map(|_| Sample::new(random)).collect();
        let frames = samples.iter().map(|s| written(s.id, &s.message()));
        let stream = frames.collect::<Vec<_>>().concat();
        let (mut arrived, mut taken, mut expected) = (0, 0, samples.iter());
        while arrived < stream.len() {
            let longest = [9, 3000][random.usize(..2)];
            arrived = stream.len().min(arrived + random.usize(1..longest));
            while let Some(frame) = Frame::first(&stream[taken..arrived]).unwrap() {
                let sample = expected.next().unwrap();
                let read = (frame.id, Message::parse(frame.body));
                assert_eq!(read, (sample.id, Ok(sample.message())), "seed {seed}");
                taken += frame.bytes();
            }
        }
        assert!(expected.next().is_none(), "seed {seed}");
    }
}

#[test]
fn short_frames_are_padded_to_a_kilobyte() {
    for length in 1..1100 {
        let frame = written(1, &Message::new(wire::PING, &vec![1; length]));
        let expected = match 8 + 4 + 3 + length {
            ..=1021 => 1024,
            // Too short, but with no room for the padding's own header.
            bare @ (1022 | 1023) => bare + 3,
            bare => bare,
        };
        assert_eq!(frame.len(), expected);
        assert_eq!(Frame::first(&frame).unwrap().unwrap().bytes(), expected);
    }
}

#[test]
fn the_size_limit_holds_both_ways_and_needs_only_the_header() {
    let payload = [0; MAX_FRAME_BYTES - 14];
    let mut largest = written(5, &Message::new(wire::PING, &payload[1..]));
    assert_eq!(Frame::first(&largest).unwrap().unwrap().bytes(), MAX_FRAME_BYTES);

    let outcome = Message::new(wire::PING, &payload).write(5, &mut largest);
    assert_eq!((outcome, largest.len()), (Err(TooLong), MAX_FRAME_BYTES));
    largest[3] += 1;
    let refusal = Refusal::FORMAT;
    assert_eq!(Frame::first(&largest[..8]), Err(BadHeader { id: 5, refusal }));
}

#[test]
fn only_the_major_version_must_match() {
    assert!(Frame::first(&[1, 9, 0, 0, 0, 0, 0, 3]).unwrap().is_some());
    let refusal = Refusal::VERSION;
    assert_eq!(Frame::first(&[2, 0, 0, 0, 0, 0, 0, 3]), Err(BadHeader { id: 3, refusal }));
}

#[test]
fn order_and_unknown_items_change_nothing_but_a_repeat_or_a_cut_is_refused() {
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let sample = Sample::new(random);
        let mut items = vec![
            item(0x11, &[sample.opcode]),
            item(0x12, &sample.payload),
            item(0x13, &sample.function),
        ];
        items.extend(sample.key.map(|key| item(0x04, &key)));
        let repeated = items[random.usize(..items.len())].clone();
        items.extend((0..3).map(|_| item(random.u8(0x14..), &bytes(random, 50))));
        random.shuffle(&mut items);
        let body = items.concat();
        assert_eq!(Message::parse(&body), Ok(sample.message()), "seed {seed}");

        let cut = random.usize(1..items[items.len() - 1].len());
        for broken in [&body[..body.len() - cut], &[&body[..], &repeated].concat()] {
            assert_eq!(Message::parse(broken), Err(Refusal::FORMAT), "seed {seed}");
        }
    }
}

#[test]
fn a_damaged_frame_is_refused_or_reads_as_a_message_that_reads_back() {
    let (mut read, mut refused) = (0, 0);
    for seed in 0..10 * SEEDS {
        let random = &mut Rng::with_seed(seed);
        let mut stream = written(1, &Sample::new(random).message());
        for _ in 0..random.usize(1..4) {
            stream[random.usize(..60)] = random.u8(..);
        }
        let frame = Frame::first(&stream).ok().flatten();
        if let Some(Ok(message)) = frame.map(|frame| Message::parse(frame.body)) {
            let again = written(1, &message);
            assert_eq!(Message::parse(&again[8..]), Ok(message), "seed {seed}");
            read += 1;
        } else {
            refused += 1;
        }
    }
    assert!(read > SEEDS && refused > SEEDS, "{read} read, {refused} refused");
}

#[test]
fn each_scheme_is_understood_as_itself() {
    for (scheme, ..) in SCHEMES {
        let request = scheme.request(&[1; 20], b"input").unwrap();
        assert_eq!(Scheme::asked_by(&request), Ok(scheme));
    }
}

#[test]
fn an_rsa_key_gets_the_sign_byte_and_length_form_that_der_asks() {
    assert_eq!(rsa_bits(&[0x7f], &[3]), [0x30, 6, 2, 1, 0x7f, 2, 1, 3]);
    assert_eq!(rsa_bits(&[0x80; 128], &[3])[..7], [0x30, 0x81, 135, 2, 0x81, 129, 0]);
    let bits = rsa_bits(&[0xff; 256], &[1, 0, 1]);
    assert_eq!(bits[..9], [0x30, 0x82, 1, 10, 2, 0x82, 1, 1, 0]);
}

#[test]
fn no_truncation_of_a_public_key_is_read() {
    let framing = [0x30, 42, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 33, 0];
    let der = [&framing[..], &[7; 32]].concat();
    let key = PublicKey::parse(&der).unwrap();
    assert_eq!((key.key_type, key.bits), (KeyType::Ed25519, vec![7; 32]));
    assert!((0..der.len()).all(|length| PublicKey::parse(&der[..length]).is_err()));
}
