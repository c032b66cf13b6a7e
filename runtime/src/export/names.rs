//! Turns any text into identifiers that are legal and distinct.

use std::collections::HashSet;

use super::model::{Body, Definition};

/// A language's rules for identifiers, beyond ASCII letters, digits and single underscores.
pub(super) struct Rules {
    pub ignores_case: bool,
    pub max_len: usize,
    pub is_reserved: fn(&str) -> bool,
}

/// The identifiers that are taken in one place.
#[derive(Clone)]
pub(super) struct Scope {
    rules: &'static Rules,
    case: fn(&str) -> String,
    taken: HashSet<String>,
}

impl Scope {
    pub(super) fn new(rules: &'static Rules) -> Self {
        Self { rules, case: str::to_owned, taken: HashSet::new() }
    }

    /// The same, with each identifier put into a naming convention.
    #[cfg(feature = "cli")]
    pub(super) fn in_case(self, case: fn(&str) -> String) -> Self {
        Self { case, ..self }
    }

    /// A new identifier that is as close to `text` as may be.
    pub(super) fn claim(&mut self, text: &str) -> String {
        let stem = self.legal(text);
        let numbered = (2_usize..).map(|number| {
            let suffix = format!("_{number}");
            let stem = &stem[..stem.len().min(self.rules.max_len - suffix.len() - 1)];
            self.legal(&format!("{stem}{suffix}"))
        });
        let free = std::iter::once(stem.clone())
            .chain(numbered)
            .find(|name| !self.taken.contains(&self.key(name)))
            .expect("there are more numbers than names");
        self.taken.insert(self.key(&free));
        free
    }

    /// Texts that are legal as they stand go first, so that no mapped name takes theirs.
    pub(super) fn claim_all(
        &mut self,
        texts: impl Iterator<Item = impl AsRef<str>>,
    ) -> Vec<String> {
        let texts = Vec::from_iter(texts);
        let as_it_stands = Vec::from_iter(texts.iter().map(AsRef::as_ref).map(|text| {
            (self.legal(text) == text && self.taken.insert(self.key(text))).then(|| text.to_owned())
        }));
        let both = as_it_stands.into_iter().zip(&texts);
        both.map(|(name, text)| name.unwrap_or_else(|| self.claim(text.as_ref()))).collect()
    }

    fn legal(&self, text: &str) -> String {
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
        let mut words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        if words.first().is_none_or(|word| word.as_bytes()[0].is_ascii_digit()) {
            words.insert(0, "x");
        }
        let mut name = (self.case)(&words.join("_"));
        name.truncate(self.rules.max_len - 1);
        if (self.rules.is_reserved)(&self.key(&name)) {
            name.push('_');
        }
        name
    }

    fn key(&self, name: &str) -> String {
        if self.rules.ignores_case { name.to_ascii_lowercase() } else { name.to_owned() }
    }
}

/// The identifiers that C and Fortran declare for one definition.
pub(super) struct Symbols {
    pub name: String,
    pub mpi_function: String,
    pub hdf5_function: String,
    /// One for each variant.
    pub constants: Vec<String>,
}

impl Symbols {
    pub(super) fn of(definitions: &[Definition], prefix: &str, scope: &mut Scope) -> Vec<Self> {
        let names = scope.claim_all(definitions.iter().map(|one| format!("{prefix}{}", one.name)));
        let symbols = names.into_iter().zip(definitions).map(|(name, definition)| {
            let variants =
                if let Body::Enum(_, variants) = definition.body { variants } else { &[] };
            Self {
                mpi_function: scope.claim(&format!("{name}_mpi_type")),
                hdf5_function: scope.claim(&format!("{name}_hdf5_type")),
                constants: scope.claim_all(variants.iter().map(|v| format!("{name}_{}", v.name()))),
                name,
            }
        });
        symbols.collect()
    }
}

/// Whether `name` is among the words.
pub(super) fn is_one_of(words: &str, name: &str) -> bool {
    words.split_whitespace().any(|word| word == name)
}
