//! One event as text. A line is its constant start, then numbers, then its times.

use serde_json::Value;

/// The start of an event: everything up to its last constant argument.
pub struct Start(Box<[u8]>);

impl Start {
    /// `head` and `arguments` are objects; null arguments are left out.
    pub fn new(head: &[(&str, Value)], arguments: &[(&str, Value)]) -> Self {
        let members = |members: &[(&str, Value)]| {
            let given = members.iter().filter(|(_, value)| !value.is_null());
            Vec::from_iter(given.map(|(key, value)| format!("\"{key}\":{value}"))).join(",")
        };
        let text = format!(",\n{{{},\"args\":{{{}", members(head), members(arguments));
        Self(text.into_bytes().into())
    }
}

/// The event that is being written. Its buffer is reused.
#[derive(Default)]
pub struct Line(Vec<u8>);

impl Line {
    #[inline]
    pub fn begin(&mut self, start: &Start) -> &mut Self {
        self.0.clear();
        self.text(&start.0)
    }

    #[inline]
    pub fn argument(&mut self, key: &str, value: u64) -> &mut Self {
        self.key(key).integer(value)
    }

    pub fn string(&mut self, key: &str, value: &str) -> &mut Self {
        self.json(key, &Value::from(value))
    }

    pub fn json(&mut self, key: &str, value: &Value) -> &mut Self {
        self.key(key).text(value.to_string().as_bytes())
    }

    pub fn list(&mut self, key: &str, values: impl IntoIterator<Item = u64>) -> &mut Self {
        self.key(key).text(b"[");
        for value in values {
            self.separate().integer(value);
        }
        self.text(b"]")
    }

    /// Ends an event that happens at one time, in nanoseconds.
    #[inline]
    pub fn at(&mut self, time: u64) -> &[u8] {
        &self.text(b"},\"ts\":").microseconds(time).text(b"}").0
    }

    /// Ends an event that lasts.
    #[inline]
    pub fn lasting(&mut self, start: u64, duration: u64) -> &[u8] {
        self.text(b"},\"ts\":").microseconds(start);
        &self.text(b",\"dur\":").microseconds(duration).text(b"}").0
    }

    #[inline]
    fn key(&mut self, key: &str) -> &mut Self {
        self.separate().text(b"\"").text(key.as_bytes()).text(b"\":")
    }

    #[inline]
    fn separate(&mut self) -> &mut Self {
        if matches!(self.0.last(), Some(b'{' | b'[')) { self } else { self.text(b",") }
    }

    #[inline]
    fn microseconds(&mut self, nanoseconds: u64) -> &mut Self {
        let digit = |place: u64| b'0' + (nanoseconds / place % 10) as u8;
        self.integer(nanoseconds / 1000).text(&[b'.', digit(100), digit(10), digit(1)])
    }

    #[inline]
    fn integer(&mut self, value: u64) -> &mut Self {
        self.text(itoa::Buffer::new().format(value).as_bytes())
    }

    #[inline]
    fn text(&mut self, text: &[u8]) -> &mut Self {
        self.0.extend_from_slice(text);
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_line_is_json_whatever_the_names() {
        let start = Start::new(&[("name", json!("a\"\n\\"))], &[("file", Value::Null)]);
        let mut line = Line::default();
        let text = line.begin(&start).argument("bytes", 8).list("uses", [1, 2]).lasting(1005, 20);
        let expected = json!({
            "name": "a\"\n\\", "args": {"bytes": 8, "uses": [1, 2]}, "ts": 1.005, "dur": 0.02
        });
        assert_eq!(serde_json::from_slice::<Value>(&text[2..]).unwrap(), expected);
    }
}
