//! The sections of a recall pack. Extraction recognises their headings, so that recalled text is not stored again.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
pub(crate) enum PackSection {
    Identity,
    #[strum(to_string = "Last contact")]
    LastContact,
    #[strum(to_string = "Recent memories")]
    Recent,
    #[strum(to_string = "Pending events")]
    Pending,
    Knowledge,
    #[strum(to_string = "Long-term memories")]
    LongTerm,
}
