//! The cron schedule of cycles. It uses wall-clock time, so suspend and daylight saving need no special case.

use anyhow::{Result, anyhow};
use croner::Cron;
use jiff::tz::TimeZone;

use crate::settings::ScheduleSettings;
use crate::util::time::{Time, Zone};

#[derive(Clone)]
pub(crate) struct Schedule {
    cron: Cron,
    zone: Zone,
}

impl Schedule {
    pub(crate) fn new(settings: &ScheduleSettings) -> Result<Self> {
        let invalid_cron_error = |cause: &dyn std::fmt::Display| {
            anyhow!(
                "schedule.cron {:?} is not a usable cron line ({cause}); write five fields, such as \"0 3 * * *\"",
                settings.cron
            )
        };
        let cron = settings.cron.trim().parse().map_err(|error| invalid_cron_error(&error))?;
        let utc_schedule = Self { cron, zone: Zone::UTC };
        utc_schedule
            .find_next_occurrence(Time::from_seconds(0))
            .ok_or_else(|| invalid_cron_error(&"it never comes due"))?;
        Ok(Self { zone: settings.timezone.clone(), ..utc_schedule })
    }

    pub(crate) fn get_time_zone(&self) -> TimeZone {
        self.zone.to_time_zone()
    }

    pub(crate) fn find_next_occurrence(&self, time: Time) -> Option<Time> {
        let occurrence =
            self.cron.find_next_occurrence(&time.to_timestamp().to_zoned_datetime(self.get_time_zone()), false).ok()?;
        Some(occurrence.timestamp().into())
    }
}
