//! A timeline that another JSON tool has laid out in its own way.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::Error;

/// Room for the head, which is known only once all else has been read.
const HEAD_BYTES: usize = 128;
const HEAD_KEYS: [&str; 2] = ["ferryTimeline", "beginningOfTime"];

/// A temporary copy of `file` with one event on each line. It holds one event at a time in memory.
pub fn restore(path: &Path, file: File) -> Result<File, Error> {
    let (mut reader, failed) = (BufReader::new(file), Error::reading(path));
    let mark = "\u{feff}".as_bytes();
    if reader.fill_buf().map_err(&failed)?.starts_with(mark) {
        reader.consume(mark.len());
    }
    let mut copy = BufWriter::new(tempfile::tempfile().map_err(Error::Write)?);
    write!(copy, "{:HEAD_BYTES$}", "").map_err(Error::Write)?;
    let head = serde_json::Deserializer::from_reader(reader).deserialize_map(Document(&mut copy));
    let head = Value::from(head.map_err(|_| Error::Foreign(path.into()))?).to_string();
    let start = format!("{},\"traceEvents\":[", head.trim_end_matches('}'));
    let finish = || -> io::Result<File> {
        let mut copy = copy.into_inner()?;
        copy.rewind()?;
        copy.write_all(start.as_bytes())?;
        copy.rewind()?;
        Ok(copy)
    };
    finish().map_err(Error::Write)
}

/// Copies the events, and gives the numbers of the head.
struct Document<'a>(&'a mut BufWriter<File>);

struct Events<'a>(&'a mut BufWriter<File>);

impl<'de> Visitor<'de> for Document<'_> {
    type Value = Map<String, Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a timeline")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut head = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            match &*key {
                "traceEvents" => members.next_value_seed(Events(self.0))?,
                _ if HEAD_KEYS.contains(&&*key) => {
                    _ = head.insert(key, members.next_value::<u64>()?.into())
                }
                _ => _ = members.next_value::<de::IgnoredAny>()?,
            }
        }
        Ok(head)
    }
}

impl<'de> DeserializeSeed<'de> for Events<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, list: D) -> Result<(), D::Error> {
        list.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Events<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(mut event) = events.next_element::<Value>()? {
            event.sort_all_objects();
            // A tool that keeps numbers as doubles rounds a hash, and writes it as one.
            for value in event
                .get_mut("args")
                .and_then(Value::as_object_mut)
                .into_iter()
                .flat_map(Map::values_mut)
            {
                if let Some(rounded) =
                    value.as_f64().filter(|it| value.is_f64() && *it >= 2f64.powi(53))
                {
                    *value = (rounded as u64).into();
                }
            }
            write!(self.0, "\n{event},").map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
