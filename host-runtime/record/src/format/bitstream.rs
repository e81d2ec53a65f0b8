//! Checks the framing of LLVM bitcode. The crate that reads it allocates whatever a count says.

use std::collections::HashMap;
use std::rc::Rc;

const MAGIC: &[u8] = b"BC\xc0\xde";
const BLOCK_INFO: u64 = 0;
const SET_BLOCK_ID: u64 = 1;

/// LLVM nests blocks three deep.
const MAX_DEPTH: u32 = 32;

/// Whether `image` is bitcode in which some block or count overruns its bounds.
pub fn is_damaged(image: &[u8]) -> bool {
    let Some(bytes) = image.strip_prefix(MAGIC) else { return false };
    let mut stream = Stream { bytes, position: 0, shared: HashMap::new() };
    while bytes[stream.position / 8..].iter().any(|&byte| byte != 0) {
        if stream.fixed(2) != Some(1) || stream.block(0).is_none() {
            return true;
        }
    }
    false
}

#[derive(Clone, Copy)]
enum Operand {
    Fixed(u64),
    Variable(u64),
    Array,
    Blob,
}

type Abbreviation = Rc<[Operand]>;

struct Stream<'a> {
    bytes: &'a [u8],
    /// In bits.
    position: usize,
    /// The abbreviations that every block of an id starts with.
    shared: HashMap<u64, Vec<Abbreviation>>,
}

impl Stream<'_> {
    fn skip(&mut self, bits: usize) -> Option<()> {
        self.position = self.position.checked_add(bits).filter(|&it| it <= self.bytes.len() * 8)?;
        Some(())
    }

    fn align(&mut self) -> Option<()> {
        self.skip(self.position.next_multiple_of(32) - self.position)
    }

    fn fixed(&mut self, width: u64) -> Option<u64> {
        let start = self.position;
        self.skip((width <= 32).then_some(width as usize)?)?;
        let bytes = self.bytes[start / 8..self.position.div_ceil(8)].iter().rev();
        let bits = bytes.fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Some(bits >> (start % 8) & ((1 << width) - 1))
    }

    fn variable(&mut self, width: u64) -> Option<u64> {
        let (payload, mut value) = (width.checked_sub(1).filter(|&bits| bits > 0)?, 0);
        for shift in (0..u64::BITS).step_by(payload as usize) {
            let chunk = self.fixed(width)?;
            value |= (chunk & ((1 << payload) - 1)) << shift;
            if chunk >> payload == 0 {
                return Some(value);
            }
        }
        None
    }

    /// A number of things, of which the rest of the stream could hold that many.
    fn count(&mut self, width: u64) -> Option<usize> {
        let count = self.variable(width)? as usize;
        (count <= self.bytes.len() * 8 - self.position).then_some(count)
    }

    fn block(&mut self, depth: u32) -> Option<()> {
        let (id, width) = (self.variable(8)?, self.variable(4).filter(|_| depth < MAX_DEPTH)?);
        self.align()?;
        let end = self.fixed(32)? as usize * 32 + self.position;
        let mut own = self.shared.get(&id).cloned().unwrap_or_default();
        let mut described = None;
        loop {
            match self.fixed(width)? {
                0 => return self.align().filter(|()| self.position == end),
                1 => self.block(depth + 1)?,
                2 if id == BLOCK_INFO => {
                    let abbreviation = self.abbreviation()?;
                    self.shared.entry(described?).or_default().push(abbreviation);
                }
                2 => own.push(self.abbreviation()?),
                3 => {
                    let code = self.variable(6)?;
                    for _ in 0..self.count(6)? {
                        let value = self.variable(6)?;
                        described = if code == SET_BLOCK_ID { Some(value) } else { described };
                    }
                }
                number => self.record(own.get(number as usize - 4)?)?,
            }
        }
    }

    fn abbreviation(&mut self) -> Option<Abbreviation> {
        let count = self.count(5)?;
        let operand = |_| {
            if self.fixed(1)? == 1 {
                // A literal takes no bits in a record.
                return self.variable(8).map(|_| Operand::Fixed(0));
            }
            match self.fixed(3)? {
                1 => self.variable(5).map(Operand::Fixed),
                2 => self.variable(5).map(Operand::Variable),
                3 => Some(Operand::Array),
                4 => Some(Operand::Fixed(6)),
                5 => Some(Operand::Blob),
                _ => None,
            }
        };
        (0..count).map(operand).collect()
    }

    fn record(&mut self, operands: &[Operand]) -> Option<()> {
        for (index, &operand) in operands.iter().enumerate() {
            match (operand, &operands[index + 1..]) {
                (Operand::Array, &[element]) => {
                    return (0..self.count(6)?).try_for_each(|_| self.scalar(element));
                }
                (Operand::Blob, []) => {
                    let bytes = self.count(6)?;
                    self.align()?;
                    self.skip(bytes * 8)?;
                    self.align()?;
                }
                _ => self.scalar(operand)?,
            }
        }
        Some(())
    }

    fn scalar(&mut self, operand: Operand) -> Option<()> {
        match operand {
            Operand::Fixed(0) | Operand::Variable(0) => Some(()),
            Operand::Fixed(width) => self.fixed(width).map(drop),
            Operand::Variable(width) => self.variable(width).map(drop),
            Operand::Array | Operand::Blob => None,
        }
    }
}
