//! Writes CSV whose numbers read back exactly and whose text stays text in a spreadsheet.

/// Builds a CSV file in memory, cell by cell.
#[derive(Debug)]
pub struct CsvWriter(csv::Writer<Vec<u8>>);

impl CsvWriter {
    /// Starts rows that continue another table.
    pub fn headless() -> Self {
        Self(csv::Writer::from_writer(Vec::new()))
    }

    /// Starts a table with this header row.
    pub fn new(headers: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut writer = Self::headless();
        for header in headers {
            writer.text(header);
        }
        writer.end_row();
        writer
    }

    /// Adds text. An apostrophe goes before any that a spreadsheet would run as a formula.
    pub fn text(&mut self, text: impl AsRef<str>) -> &mut Self {
        let text = text.as_ref();
        let formula =
            text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
        if formula && !text.parse().is_ok_and(f64::is_finite) {
            self.cell(&format!("'{text}"))
        } else {
            self.cell(text)
        }
    }

    /// Adds a number in the fewest digits that read back as the same bits.
    pub fn number(&mut self, value: f64) -> &mut Self {
        let mut buffer = ryu::Buffer::new();
        let digits = buffer.format(value);
        self.cell(digits.strip_suffix(".0").unwrap_or(digits))
    }

    /// Adds a number, or an empty cell.
    pub fn optional(&mut self, value: Option<f64>) -> &mut Self {
        match value {
            Some(value) => self.number(value),
            None => self.empty(),
        }
    }

    /// Adds an empty cell.
    pub fn empty(&mut self) -> &mut Self {
        self.cell("")
    }

    /// Ends the row.
    ///
    /// # Panics
    /// If the row is not as long as the header.
    pub fn end_row(&mut self) {
        self.0.write_record(None::<&[u8]>).expect("a row is as long as the header");
    }

    /// The file's bytes.
    pub fn finish(self) -> Vec<u8> {
        self.0.into_inner().expect("writing to memory cannot fail")
    }

    fn cell(&mut self, text: &str) -> &mut Self {
        self.0.write_field(text).expect("writing to memory cannot fail");
        self
    }
}
