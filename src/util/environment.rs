//! The process environment.

/// Returns the trimmed value of the variable `name`, or `None` if it is unset or empty.
pub(crate) fn read_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Returns the API key in `configured_variable`, or in `vendor_variable` if that name is empty.
/// `vendor_variable` must be `None` for any server but the vendor's own, so that its key is not sent elsewhere.
pub(crate) fn read_api_key(configured_variable: &str, vendor_variable: Option<&str>) -> Option<String> {
    match configured_variable.trim() {
        "" => read_variable(vendor_variable?),
        name => read_variable(name),
    }
}
