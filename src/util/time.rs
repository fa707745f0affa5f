//! Times with the one-second resolution of the memory format, and the user's time zone.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use jiff::{Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const SECONDS_PER_DAY: i64 = 86_400;
/// 9999-12-30T00:00:00Z, a day that every time zone can still represent.
const MAX_SECONDS: i64 = 253_402_128_000;
/// 0000-01-01T00:00:00Z.
const MIN_SECONDS: i64 = -62_167_219_200;
const UNIX_EPOCH: civil::DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);

/// The number of low bits of [`Time::to_bits`] that hold the form.
const FORM_BIT_COUNT: u32 = 2;
/// The form of a calendar date. SQL over [`Time::to_bits`] tests this bit.
pub const DATE_BIT: i64 = 1;
/// The form of a date and time that was written without a zone.
const ZONELESS_BIT: i64 = 2;

/// An instant, a calendar date, or a date and time without a zone. Prints as `2027-01-02T03:00:00Z`.
///
/// The last two forms print and compare as if they were in UTC. [`Time::resolve`] places them in the user's zone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time(i64);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a time; write it like 2027-01-31 or 2027-01-31T09:30:00Z")]
pub struct ParseTimeError(String);

impl Time {
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    /// Returns the instant `seconds` after the Unix epoch.
    pub fn from_seconds(seconds: i64) -> Self {
        Self(seconds.clamp(MIN_SECONDS, MAX_SECONDS) << FORM_BIT_COUNT)
    }

    fn from_civil(datetime: civil::DateTime, form: i64) -> Self {
        Self(Self::from_seconds(datetime.duration_since(UNIX_EPOCH).as_secs()).0 | form)
    }

    pub fn to_seconds(self) -> i64 {
        self.0 >> FORM_BIT_COUNT
    }

    /// Returns the seconds and the form as one integer, which sorts by time.
    pub fn to_bits(self) -> i64 {
        self.0
    }

    /// The inverse of [`Self::to_bits`].
    pub fn from_bits(bits: i64) -> Self {
        Self(bits)
    }

    fn get_form(self) -> i64 {
        self.0 & (DATE_BIT | ZONELESS_BIT)
    }

    pub fn is_date(self) -> bool {
        self.get_form() == DATE_BIT
    }

    /// Returns the instant in `zone`: a date starts at local midnight, and a time without a zone is local.
    #[must_use]
    pub fn resolve(self, zone: &Zone) -> Self {
        if self.get_form() == 0 {
            return self;
        }
        zone.to_time_zone().to_timestamp(self.to_datetime(zone)).map_or(self, Self::from)
    }

    /// Like [`Self::resolve`], but a date stays a date. Input passes through this before it is stored.
    #[must_use]
    pub fn resolve_unless_date(self, zone: &Zone) -> Self {
        if self.is_date() { self } else { self.resolve(zone) }
    }

    /// Returns the wall-clock time in `zone`.
    pub fn to_datetime(self, zone: &Zone) -> civil::DateTime {
        let time_zone = if self.get_form() == 0 { zone.to_time_zone() } else { TimeZone::UTC };
        time_zone.to_datetime(self.to_timestamp())
    }

    /// Returns the wall-clock time in `zone` as if it were in UTC, which is how dates compare.
    #[must_use]
    pub fn to_wall_clock(self, zone: &Zone) -> Self {
        Self::from_civil(self.to_datetime(zone), 0)
    }

    /// Returns the day in `zone`, which prints as `2027-01-02`. A calendar date is the same in every zone.
    pub fn to_date(self, zone: &Zone) -> civil::Date {
        self.to_datetime(zone).date()
    }

    /// Returns the number of the UTC day, for stored keys and cache ages. What users see takes [`Self::to_date`].
    pub fn to_utc_day(self) -> i64 {
        self.to_seconds().div_euclid(SECONDS_PER_DAY)
    }

    /// Returns the spelling for a memory file: a calendar date as a date, and anything else as a UTC instant.
    pub fn to_file_string(self) -> String {
        if self.is_date() { self.to_date(&Zone::UTC).to_string() } else { self.to_string() }
    }

    /// Days from `earlier` to this time; never negative.
    pub fn days_since(self, earlier: Time) -> f64 {
        (self.to_seconds() - earlier.to_seconds()).max(0) as f64 / SECONDS_PER_DAY as f64
    }

    /// A calendar date plus a whole number of `days` is a calendar date.
    #[must_use]
    pub fn add_days(self, days: f64) -> Self {
        let sum = Self::from_seconds(self.to_seconds().saturating_add((days * SECONDS_PER_DAY as f64) as i64));
        if days.fract() == 0.0 { Self(sum.0 | self.get_form()) } else { sum }
    }

    pub fn to_timestamp(self) -> Timestamp {
        Timestamp::from_second(self.to_seconds()).expect("a Time is clamped to the years 0 to 9999")
    }
}

impl PartialEq for Time {
    fn eq(&self, other: &Self) -> bool {
        self.to_seconds() == other.to_seconds()
    }
}

impl Eq for Time {}

impl Ord for Time {
    fn cmp(&self, other: &Self) -> Ordering {
        self.to_seconds().cmp(&other.to_seconds())
    }
}

impl PartialOrd for Time {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Time {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_seconds().hash(state);
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_seconds(timestamp.as_second())
    }
}

impl From<civil::Date> for Time {
    fn from(date: civil::Date) -> Self {
        Self::from_civil(date.into(), DATE_BIT)
    }
}

impl FromStr for Time {
    type Err = ParseTimeError;

    /// Reads ISO 8601 with any offset or fraction, or with none.
    fn from_str(text: &str) -> Result<Self, ParseTimeError> {
        let text = text.trim();
        if let Ok(timestamp) = text.parse::<Timestamp>() {
            return Ok(timestamp.into());
        }
        let (civil_text, form) = match text.strip_suffix(" UTC") {
            Some(civil_text) => (civil_text, 0),
            None if text.contains(['T', 't', ' ']) => (text, ZONELESS_BIT),
            None => (text, DATE_BIT),
        };
        let datetime = civil_text.parse().map_err(|_| ParseTimeError(text.chars().take(40).collect()))?;
        Ok(Self::from_civil(datetime, form))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_timestamp().fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom);
        }
        let stored = Self(i64::deserialize(deserializer)?);
        Ok(Self(Self::from_seconds(stored.to_seconds()).0 | stored.get_form()))
    }
}

/// The time zone in which the user's days are counted: `schedule.timezone`, or the system's by default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(Option<TimeZone>);

#[derive(Debug, thiserror::Error)]
#[error("schedule.timezone {0:?} is unknown; use a name such as \"Europe/Berlin\"")]
pub struct UnknownZoneError(String);

impl Zone {
    pub const UTC: Self = Self(Some(TimeZone::UTC));

    /// The system's zone is looked up on first use, since that takes milliseconds and many commands never need it.
    pub fn to_time_zone(&self) -> TimeZone {
        self.0.clone().unwrap_or_else(TimeZone::system)
    }
}

impl FromStr for Zone {
    type Err = UnknownZoneError;

    fn from_str(name: &str) -> Result<Self, UnknownZoneError> {
        match name.trim() {
            "" => Ok(Self(None)),
            name => TimeZone::get(name).map(|zone| Self(Some(zone))).map_err(|_| UnknownZoneError(name.to_owned())),
        }
    }
}

impl TryFrom<String> for Zone {
    type Error = UnknownZoneError;

    fn try_from(name: String) -> Result<Self, UnknownZoneError> {
        name.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.0.as_ref().and_then(TimeZone::iana_name).unwrap_or_default().to_owned()
    }
}

/// The wall clock, or the instant that `--now` pins.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock(pub Option<Time>);

impl Clock {
    pub fn now(self) -> Time {
        self.0.unwrap_or_else(Time::now)
    }
}
