//! JSON that is read where it lies. A tree of values would take up to 100 times the text.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{ReadError, fail};

/// The text of one valid value. The default stands for a member that is missing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// Reads one value, and ignores what follows it, such as the next prompt.
    pub fn parse(text: &'a str) -> Result<Json<'a>, ReadError> {
        match serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().next() {
            Some(Ok(value)) => Ok(Json(value.get())),
            Some(Err(error)) => fail(format!("its JSON is broken: {error}")),
            None => fail("it is empty"),
        }
    }

    /// `text` must have come from [`Json::raw`].
    pub fn from_raw(text: &'a str) -> Json<'a> {
        Json(text)
    }

    pub fn raw(self) -> &'a str {
        self.0
    }

    pub fn is_present(self) -> bool {
        !matches!(self.0, "" | "null")
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn string(self) -> Option<String> {
        self.0.starts_with('"').then(|| serde_json::from_str(self.0).ok())?
    }

    pub fn number(self) -> Option<f64> {
        self.0.parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn whole(self) -> Option<u64> {
        self.0.parse().ok().or_else(|| Some(self.number()? as u64))
    }

    pub fn get(self, key: &str) -> Json<'a> {
        self.fields([key])[0]
    }

    /// Finds several members in one pass.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> [Json<'a>; N] {
        let mut found = [Json::default(); N];
        self.each_member(|key, value| {
            if let Some(at) = keys.iter().position(|wanted| *wanted == key) {
                found[at] = value;
            }
        });
        found
    }

    /// Does nothing unless this is an object.
    pub fn each_member(self, mut take: impl FnMut(&str, Json<'a>)) {
        if self.0.starts_with('{') {
            let _ = serde_json::Deserializer::from_str(self.0).deserialize_map(Each(&mut take));
        }
    }

    /// Does nothing unless this is an array.
    pub fn each_item(
        self,
        mut take: impl FnMut(Json<'a>) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        let mut result = Ok(());
        let mut until_error = |_: &str, item| {
            if result.is_ok() {
                result = take(item);
            }
        };
        if self.is_array() {
            let _ =
                serde_json::Deserializer::from_str(self.0).deserialize_seq(Each(&mut until_error));
        }
        result
    }
}

struct Each<'f, 'a>(&'f mut dyn FnMut(&str, Json<'a>));

impl<'a> Visitor<'a> for Each<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            (self.0)(&key, Json(value.get()));
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<(), S::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            (self.0)("", Json(item.get()));
        }
        Ok(())
    }
}
