//! The conventions of `rename_all`, which give the same names as serde's.

use syn::LitStr;
use syn::parse::{Parse, ParseStream};

#[derive(Clone, Copy)]
pub(crate) enum Case {
    Lower,
    Upper,
    Pascal,
    Camel,
    Snake,
    ScreamingSnake,
    Kebab,
    ScreamingKebab,
}

const CASES: [(&str, Case); 8] = [
    ("lowercase", Case::Lower),
    ("UPPERCASE", Case::Upper),
    ("PascalCase", Case::Pascal),
    ("camelCase", Case::Camel),
    ("snake_case", Case::Snake),
    ("SCREAMING_SNAKE_CASE", Case::ScreamingSnake),
    ("kebab-case", Case::Kebab),
    ("SCREAMING-KEBAB-CASE", Case::ScreamingKebab),
];

impl Parse for Case {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let literal: LitStr = input.parse()?;
        let wanted = literal.value();
        CASES.iter().find(|(name, _)| *name == wanted).map(|&(_, case)| case).ok_or_else(|| {
            let names = CASES.map(|(name, _)| format!("{name:?}")).join(", ");
            syn::Error::new(literal.span(), format!("unknown case {wanted:?}: use one of {names}"))
        })
    }
}

impl Case {
    /// Renames a field, whose Rust name is in snake case.
    pub(crate) fn field(self, name: &str) -> String {
        match self {
            Self::Lower | Self::Snake => name.to_owned(),
            Self::Upper | Self::ScreamingSnake => name.to_ascii_uppercase(),
            Self::Pascal => {
                name.split('_').map(|word| with_first(word, char::to_ascii_uppercase)).collect()
            }
            Self::Camel => with_first(&Self::Pascal.field(name), char::to_ascii_lowercase),
            Self::Kebab => name.replace('_', "-"),
            Self::ScreamingKebab => name.replace('_', "-").to_ascii_uppercase(),
        }
    }

    /// Renames a variant, whose Rust name is in Pascal case.
    pub(crate) fn variant(self, name: &str) -> String {
        match self {
            Self::Lower => name.to_ascii_lowercase(),
            Self::Upper => name.to_ascii_uppercase(),
            Self::Pascal => name.to_owned(),
            Self::Camel => with_first(name, char::to_ascii_lowercase),
            Self::Snake | Self::ScreamingSnake | Self::Kebab | Self::ScreamingKebab => {
                let mut snake = String::new();
                for letter in name.chars() {
                    if letter.is_uppercase() && !snake.is_empty() {
                        snake.push('_');
                    }
                    snake.push(letter.to_ascii_lowercase());
                }
                self.field(&snake)
            }
        }
    }
}

fn with_first(word: &str, change: fn(&char) -> char) -> String {
    let mut letters = word.chars();
    letters.next().as_ref().map(change).into_iter().chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::CASES;

    #[test]
    fn every_case_renames_fields_and_variants() {
        let expected = [
            ("cell_id2", "heavyion"),
            ("CELL_ID2", "HEAVYION"),
            ("CellId2", "HeavyIon"),
            ("cellId2", "heavyIon"),
            ("cell_id2", "heavy_ion"),
            ("CELL_ID2", "HEAVY_ION"),
            ("cell-id2", "heavy-ion"),
            ("CELL-ID2", "HEAVY-ION"),
        ];
        for ((_, case), (field, variant)) in CASES.into_iter().zip(expected) {
            assert_eq!(case.field("cell_id2"), field);
            assert_eq!(case.variant("HeavyIon"), variant);
        }
    }
}
