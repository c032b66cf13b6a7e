//! Text for compile-time failures, where `format!` is not available.
#![forbid(unsafe_code)]

const CAPACITY: usize = 1024;

/// A message built piece by piece in a const. What does not fit is left off.
#[derive(Clone, Copy)]
pub(crate) struct ConstText {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl ConstText {
    pub(crate) const fn new(text: &str) -> Self {
        Self { bytes: [0; CAPACITY], len: 0 }.text(text)
    }

    pub(crate) const fn text(mut self, text: &str) -> Self {
        if text.len() <= CAPACITY - self.len {
            let free = self.bytes.split_at_mut(self.len).1;
            free.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
            self.len += text.len();
        }
        self
    }

    /// Adds a name between backticks.
    pub(crate) const fn name(self, name: &str) -> Self {
        self.text("`").text(name).text("`")
    }

    pub(crate) const fn number(self, number: usize) -> Self {
        self.digits(number as u64, 10)
    }

    pub(super) const fn bytes(self, count: usize) -> Self {
        self.number(count).text(if count == 1 { " byte" } else { " bytes" })
    }

    pub(super) const fn range(self, start: usize, end: usize) -> Self {
        self.number(start).text("..").number(end)
    }

    pub(super) const fn mismatch(self, real: usize, expected: usize) -> Self {
        self.number(real).text(", expected ").number(expected)
    }

    pub(crate) const fn digits(mut self, number: u64, radix: u64) -> Self {
        if number >= radix {
            self = self.digits(number / radix, radix);
        }
        self.text("0123456789abcdef".split_at((number % radix) as usize).1.split_at(1).0)
    }

    pub(super) const fn as_str(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        }
    }

    /// Stops the build with this message.
    #[track_caller]
    pub(crate) const fn fail(&self) -> ! {
        panic!("{}", self.as_str())
    }
}

/// `==`, which is not const for text.
pub(super) const fn same_text(one: &str, other: &str) -> bool {
    let (mut one, mut other) = (one.as_bytes(), other.as_bytes());
    while let ([first, rest @ ..], [other_first, other_rest @ ..]) = (one, other)
        && *first == *other_first
    {
        (one, other) = (rest, other_rest);
    }
    one.is_empty() && other.is_empty()
}
