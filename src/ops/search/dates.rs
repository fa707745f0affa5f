//! Parses the period that a query names, such as "in March 2026" or "last week".

use jiff::ToSpan;
use jiff::civil::Date;

use crate::util::time::{Time, Zone};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// Things are often written down some days after they happen, and seldom before.
const HALF_LIFE_DAYS_AFTER: f64 = 7.0;
const HALF_LIFE_DAYS_BEFORE: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Period {
    pub start: Time,
    pub end: Time,
}

impl Period {
    /// Returns the first period named in `words`, which must be case-folded.
    pub(super) fn find_in_words(words: &[&str], now: Time, zone: &Zone) -> Option<Self> {
        let (first_day, length) =
            (0..words.len()).find_map(|start| parse_period(&words[start..], now.to_date(zone)))?;
        let [start, end] = [first_day, first_day.checked_add(length).ok()?].map(|date| Time::from(date).resolve(zone));
        Some(Self { start, end })
    }

    pub(super) fn contains(self, time: Time) -> bool {
        (self.start..self.end).contains(&time)
    }

    /// Returns 1 inside the period, and decays exponentially on either side.
    pub(super) fn compute_proximity(self, time: Time) -> f64 {
        (-self.start.days_since(time) / HALF_LIFE_DAYS_BEFORE - time.days_since(self.end) / HALF_LIFE_DAYS_AFTER).exp2()
    }
}

/// The first day and the length of the period that `words` start with.
fn parse_period(words: &[&str], today: Date) -> Option<(Date, jiff::Span)> {
    let get_word = |index: usize| words.get(index).copied().unwrap_or("");
    let parse_year = |index| get_word(index).parse::<i16>().ok().filter(|year| (1900..2200).contains(year));
    let parse_day = |index| get_word(index).trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']).parse::<i8>().ok();
    let parse_month = |index| {
        let is_named = |name: &&str| *name == get_word(index) || name[..3] == *get_word(index);
        MONTHS.iter().position(is_named).map(|index| index as i8 + 1)
    };
    // A date with no year is the latest such date.
    let build_date = |year: Option<i16>, month: i8, day: i8| {
        let is_after_today = (month, day) > (today.month(), today.day());
        Date::new(year.unwrap_or(today.year() - i16::from(is_after_today)), month, day).ok()
    };
    let build_past_period = |count: i64, unit: &str| {
        let (start, length) = match unit.trim_end_matches('s') {
            "day" => (today, 1.day()),
            "week" => (today.checked_sub(today.weekday().to_monday_zero_offset().days()).ok()?, 1.week()),
            "month" => (today.first_of_month(), 1.month()),
            "year" => (today.first_of_year(), 1.year()),
            _ => return None,
        };
        Some((start.checked_sub(length.checked_mul(count).ok()?).ok()?, length))
    };
    let build_day_period = |year, month: Option<i8>, day: Option<i8>| Some((build_date(year, month?, day?)?, 1.day()));
    let build_month_period = |year, month: Option<i8>| Some((build_date(year, month?, 1)?, 1.month()));
    match (get_word(0), get_word(1)) {
        ("today", _) | ("今", "天" | "日") => build_past_period(0, "day"),
        ("yesterday", _) | ("昨", "天" | "日") => build_past_period(1, "day"),
        ("this", unit) => build_past_period(0, unit),
        ("last", unit) => build_past_period(1, unit),
        (count, unit) if get_word(2) == "ago" => {
            build_past_period(if count == "a" { 1 } else { count.parse().ok()? }, unit)
        }
        (_, "年") if get_word(3) == "月" && get_word(5) == "日" => {
            build_day_period(parse_year(0), parse_day(2), parse_day(4))
        }
        (_, "年") if get_word(3) == "月" => build_month_period(parse_year(0), parse_day(2)),
        ("in" | "during", _) if parse_year(1).is_some() => Some((build_date(parse_year(1), 1, 1)?, 1.year())),
        ("in" | "during", _) if parse_day(2).is_none() => build_month_period(parse_year(2), parse_month(1)),
        _ if parse_year(0).is_some() => build_day_period(parse_year(0), parse_day(1), parse_day(2)),
        (_, "of") if parse_day(0).is_some() => build_day_period(parse_year(3), parse_month(2), parse_day(0)),
        _ => build_day_period(parse_year(2), parse_month(1), parse_day(0))
            .or_else(|| build_day_period(parse_year(2), parse_month(0), parse_day(1)))
            .or_else(|| build_month_period(Some(parse_year(1)?), parse_month(0))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::index::searchable::to_search_phrase;

    #[test]
    fn parses_natural_language_periods() {
        let format_period = |query: &str| {
            let phrase = to_search_phrase(query);
            let words: Vec<&str> = phrase.split(' ').collect();
            let period = Period::find_in_words(&words, "2027-01-06T10:00:00Z".parse().unwrap(), &Zone::UTC);
            period.map(|period| format!("{} {}", period.start.to_date(&Zone::UTC), period.end.to_date(&Zone::UTC)))
        };
        for (query, expected) in [
            ("what broke yesterday?", "2027-01-05 2027-01-06"),
            ("last week", "2026-12-28 2027-01-04"),
            ("2 months ago", "2026-11-01 2026-12-01"),
            ("the trip in March", "2026-03-01 2026-04-01"),
            ("in May 2023", "2023-05-01 2023-06-01"),
            ("on 31 October, 2022", "2022-10-31 2022-11-01"),
            ("Oct 3rd, 2022", "2022-10-03 2022-10-04"),
            ("the 3rd of June", "2026-06-03 2026-06-04"),
            ("2026-02-28", "2026-02-28 2026-03-01"),
            ("30 February 2026", "2026-02-01 2026-03-01"),
            ("during 2025", "2025-01-01 2026-01-01"),
            ("2026年3月の会議", "2026-03-01 2026-04-01"),
        ] {
            assert_eq!(format_period(query).as_deref(), Some(expected), "{query}");
        }
        for query in ["you may deploy", "port 2048", "99999999999 years ago", "the last resort"] {
            assert_eq!(format_period(query), None, "{query}");
        }
    }
}
