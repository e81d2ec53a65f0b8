//! Reads the records of LLVM bitcode, without LLVM.
//!
//! The bytes may be damaged. Every count is checked against what is left of them, so time and memory
//! stay in proportion to their length. The format is that of LLVM's `BitCodeFormat.rst`.

use std::collections::HashMap;

/// How bitcode starts.
pub const MAGIC: &[u8] = b"BC\xc0\xde";

/// The block that holds a module's triple, variables and functions, and most other blocks.
pub const MODULE_BLOCK: u64 = 8;

/// The block that defines abbreviations for others, and its record that says for which.
const INFO_BLOCK: u64 = 0;
const SET_BLOCK_RECORD: u64 = 1;

/// LLVM nests blocks three deep, and its abbreviations have a few dozen operands at most.
const MAX_DEPTH: usize = 32;
const MAX_OPERANDS: usize = 256;

/// One record. LLVM's `LLVMBitCodes.h` says what the numbers mean.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The kind of block that holds it.
    pub block: u64,
    /// Its kind, within that block.
    pub code: u64,
    /// Its numbers, with the elements of any array last.
    pub fields: Vec<u64>,
    /// The bytes at its end, if it has any.
    pub blob: &'a [u8],
}

impl Record<'_> {
    /// Its numbers as characters, with `?` for any that is not a byte.
    pub fn text(&self) -> String {
        self.fields.iter().map(|&field| u8::try_from(field).map_or('?', char::from)).collect()
    }
}

/// The bytes are not bitcode, or some block or count overruns its bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the bitcode is damaged or cut short")]
pub struct Damaged;

/// The records of `bitcode` in order, up to any damage. A block whose kind `is_wanted` refuses is
/// stepped over at no cost, with all that is inside it.
pub fn records(
    bitcode: &[u8],
    is_wanted: impl Fn(u64) -> bool,
) -> impl Iterator<Item = Result<Record<'_>, Damaged>> {
    let bits = Bits { bytes: bitcode, position: MAGIC.len() * 8 };
    let mut reader =
        Some(Reader { bits, open: Vec::new(), shared: HashMap::new(), described: None });
    std::iter::from_fn(move || {
        let next = if bitcode.starts_with(MAGIC) {
            reader.as_mut()?.next(&is_wanted)
        } else {
            Err(Damaged)
        };
        if next.is_err() {
            reader.take()?;
        }
        next.transpose()
    })
}

/// Whether `image` starts as bitcode, and is damaged anywhere. LLVM's own reader can crash on that.
pub fn is_damaged(image: &[u8]) -> bool {
    image.starts_with(MAGIC) && records(image, |_| true).any(|record| record.is_err())
}

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u64),
    Variable(u64),
    Character,
    Array,
    Blob,
}

type Abbreviation = Vec<Operand>;

struct Block {
    kind: u64,
    /// Bits in the number that starts each item.
    width: u64,
    end: usize,
    /// How many of the shared abbreviations of its kind it began with. Its own follow those.
    inherited: usize,
    abbreviations: Vec<Abbreviation>,
}

struct Reader<'a> {
    bits: Bits<'a>,
    /// The blocks around the position, outermost first.
    open: Vec<Block>,
    /// The abbreviations that every block of a kind starts with.
    shared: HashMap<u64, Vec<Abbreviation>>,
    /// The kind of block that the info block is describing.
    described: Option<u64>,
}

impl<'a> Reader<'a> {
    fn next(&mut self, is_wanted: impl Fn(u64) -> bool) -> Result<Option<Record<'a>>, Damaged> {
        const END_BLOCK: u64 = 0;
        const ENTER_BLOCK: u64 = 1;
        const DEFINE_ABBREVIATION: u64 = 2;
        const TOP_LEVEL_WIDTH: u64 = 2;
        while !(self.open.is_empty() && self.bits.is_only_padding()) {
            match self.bits.fixed(self.open.last().map_or(TOP_LEVEL_WIDTH, |block| block.width))? {
                END_BLOCK => self.leave()?,
                ENTER_BLOCK => self.enter(&is_wanted)?,
                DEFINE_ABBREVIATION => self.define_abbreviation()?,
                number => match self.record(number)? {
                    record if record.block != INFO_BLOCK => return Ok(Some(record)),
                    Record { code: SET_BLOCK_RECORD, fields, .. } => {
                        self.described = fields.first().copied()
                    }
                    _ => {}
                },
            }
        }
        Ok(None)
    }

    fn enter(&mut self, is_wanted: impl Fn(u64) -> bool) -> Result<(), Damaged> {
        let (kind, width) = (self.bits.variable(8)?, self.bits.variable(4)?);
        self.bits.align()?;
        let length = self.bits.fixed(32)? as usize * 32;
        if kind != INFO_BLOCK && !is_wanted(kind) {
            return self.bits.skip(length);
        }
        ensure(self.open.len() < MAX_DEPTH)?;
        let (end, inherited) =
            (self.bits.position + length, self.shared.get(&kind).map_or(0, Vec::len));
        self.open.push(Block { kind, width, end, inherited, abbreviations: Vec::new() });
        Ok(())
    }

    fn leave(&mut self) -> Result<(), Damaged> {
        self.bits.align()?;
        ensure(self.open.pop().is_some_and(|block| block.end == self.bits.position))
    }

    fn define_abbreviation(&mut self) -> Result<(), Damaged> {
        let count = self.bits.count(5)?;
        ensure(count <= MAX_OPERANDS)?;
        let abbreviation = (0..count).map(|_| self.bits.operand()).collect::<Result<_, _>>()?;
        let block = self.open.last_mut().ok_or(Damaged)?;
        if block.kind == INFO_BLOCK {
            self.shared.entry(self.described.ok_or(Damaged)?).or_default().push(abbreviation);
        } else {
            block.abbreviations.push(abbreviation);
        }
        Ok(())
    }

    /// The record in the form that `number` stands for.
    fn record(&mut self, number: u64) -> Result<Record<'a>, Damaged> {
        const UNABBREVIATED: &[Operand] =
            &[Operand::Variable(6), Operand::Array, Operand::Variable(6)];
        const FIRST_ABBREVIATION: usize = 4;
        let block = self.open.last().ok_or(Damaged)?;
        let operands = match (number as usize).checked_sub(FIRST_ABBREVIATION) {
            None => UNABBREVIATED,
            Some(index) if index < block.inherited => &self.shared[&block.kind][index],
            Some(index) => block.abbreviations.get(index - block.inherited).ok_or(Damaged)?,
        };
        self.bits.record(block.kind, operands)
    }
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    fn left(&self) -> usize {
        self.bytes.len() * 8 - self.position
    }

    fn is_only_padding(&self) -> bool {
        self.bytes[self.position / 8..].iter().all(|&byte| byte == 0)
    }

    fn skip(&mut self, bits: usize) -> Result<(), Damaged> {
        ensure(bits <= self.left())?;
        self.position += bits;
        Ok(())
    }

    fn align(&mut self) -> Result<(), Damaged> {
        self.skip(self.position.next_multiple_of(32) - self.position)
    }

    fn fixed(&mut self, width: u64) -> Result<u64, Damaged> {
        ensure(width <= 32)?;
        let start = self.position;
        self.skip(width as usize)?;
        let bytes = self.bytes[start / 8..self.position.div_ceil(8)].iter().rev();
        let bits = bytes.fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Ok(bits >> (start % 8) & ((1 << width) - 1))
    }

    /// A number in chunks of `width` bits, of which the top one says that another follows.
    fn variable(&mut self, width: u64) -> Result<u64, Damaged> {
        ensure(width >= 2)?;
        let (payload, mut value) = (width - 1, 0);
        for shift in (0..u64::BITS).step_by(payload as usize) {
            let chunk = self.fixed(width)?;
            value |= (chunk & ((1 << payload) - 1)) << shift;
            if chunk >> payload == 0 {
                return Ok(value);
            }
        }
        Err(Damaged)
    }

    /// A number of things, of which the rest of the bytes could hold that many.
    fn count(&mut self, width: u64) -> Result<usize, Damaged> {
        let count = self.variable(width)? as usize;
        ensure(count <= self.left()).map(|()| count)
    }

    fn operand(&mut self) -> Result<Operand, Damaged> {
        if self.fixed(1)? == 1 {
            return self.variable(8).map(Operand::Literal);
        }
        match self.fixed(3)? {
            encoding @ (1 | 2) => Ok(match self.variable(5)? {
                0 => Operand::Literal(0),
                width if encoding == 1 => Operand::Fixed(width),
                width => Operand::Variable(width),
            }),
            3 => Ok(Operand::Array),
            4 => Ok(Operand::Character),
            5 => Ok(Operand::Blob),
            _ => Err(Damaged),
        }
    }

    fn record(&mut self, block: u64, operands: &[Operand]) -> Result<Record<'a>, Damaged> {
        let (&code, mut rest) = operands.split_first().ok_or(Damaged)?;
        let mut record = Record { block, code: self.scalar(code)?, ..Record::default() };
        loop {
            match *rest {
                [] => {}
                // Elements that take no bits would let a few bytes stand for any number of them.
                [Operand::Array, Operand::Literal(_)] => return Err(Damaged),
                [Operand::Array, element] => {
                    for _ in 0..self.count(6)? {
                        record.fields.push(self.scalar(element)?);
                    }
                }
                [Operand::Blob] => record.blob = self.blob()?,
                [operand, ..] => {
                    record.fields.push(self.scalar(operand)?);
                    rest = &rest[1..];
                    continue;
                }
            }
            return Ok(record);
        }
    }

    fn scalar(&mut self, operand: Operand) -> Result<u64, Damaged> {
        const CHARACTERS: &[u8; 64] =
            b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match operand {
            Operand::Literal(value) => Ok(value),
            Operand::Fixed(width) => self.fixed(width),
            Operand::Variable(width) => self.variable(width),
            Operand::Character => Ok(CHARACTERS[self.fixed(6)? as usize].into()),
            Operand::Array | Operand::Blob => Err(Damaged),
        }
    }

    fn blob(&mut self) -> Result<&'a [u8], Damaged> {
        let length = self.count(6)?;
        self.align()?;
        let start = self.position / 8;
        self.skip(length * 8)?;
        self.align()?;
        Ok(&self.bytes[start..start + length])
    }
}

fn ensure(holds: bool) -> Result<(), Damaged> {
    if holds { Ok(()) } else { Err(Damaged) }
}
