//! The one engine that moves records between two layouts.
