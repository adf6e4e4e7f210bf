//! A query's full result, counted for the agent or written as CSV for a person.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Seek, Write};

use async_trait::async_trait;
use leine_policy::sql::{Purpose, ReadPermit, StandIns};
use leine_policy::{Error, Result, Rule};

use crate::catalog::Known;
use crate::database::{Database, Job, Task, discreet};
use crate::read::is_suspect;
use crate::rows::{Cell, CellKind, Sink};
use crate::session::Session;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exported {
    pub columns: Vec<String>,
    pub rows: u64,
    pub used: Vec<String>,
}

pub struct Export {
    summary: Exported,
    csv: Option<csv::Writer<File>>,
    stand_ins: StandIns,
}

impl Export {
    pub fn columns<'n>(&mut self, names: impl Iterator<Item = &'n str>) -> Result<()> {
        self.summary.columns = names.map(str::to_owned).collect();
        let Some(csv) = &mut self.csv else { return Ok(()) };
        csv.write_record(self.summary.columns.iter().map(|name| as_text(name).into_owned()))
            .map_err(Error::failed)
    }

    pub fn row(&mut self, cells: &[Cell]) -> Result<()> {
        self.summary.rows += 1;
        let Some(csv) = &mut self.csv else { return Ok(()) };
        for cell in cells {
            let text = match cell.kind {
                CellKind::Boolean => (cell.text == "t").to_string().into(),
                CellKind::Text => {
                    as_text(self.stand_ins.carried(cell.text).map_or(cell.text, |(_, value)| value))
                }
                _ => cell.text.into(),
            };
            csv.write_field(&*text).map_err(Error::failed)?;
        }
        csv.write_record(None::<&[u8]>).map_err(Error::failed)
    }
}

/// A leading apostrophe keeps a spreadsheet from running the cell as a formula.
fn as_text(text: &str) -> Cow<'_, str> {
    let is_negative_number = text
        .strip_prefix('-')
        .is_some_and(|rest| rest.bytes().all(|b| b.is_ascii_digit() || b == b'.'));
    let starts_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if starts_formula && !is_negative_number { format!("'{text}").into() } else { text.into() }
}

impl Database {
    /// Counts the rows, or with `file` writes them there unmasked. Only a commit may pass one.
    pub async fn export(&self, job: Job<'_>, file: Option<&File>) -> Result<Exported> {
        self.run(job.access, &self.cache, &job.script.names(), Exporting(job, file)).await
    }
}

struct Exporting<'a>(Job<'a>, Option<&'a File>);

#[async_trait]
impl Task for Exporting<'_> {
    type Output = Exported;

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<Exported> {
        let Self(job, file) = *self;
        let purpose = if file.is_some() { Purpose::Export } else { Purpose::Query };
        let mut permit = job.permit_read(purpose, known, false).await?;
        if permit.explain.is_some() {
            return Err(Rule::Syntax.refuse("a plan cannot be exported", "leave out EXPLAIN"));
        }
        // What could not be written after the approval is refused before it.
        ReadPermit::new(job.script, Purpose::Export, &known.catalog, job.access, job.stand_ins)?;
        let start = || -> Result<Sink> {
            let csv = file.map(start_csv).transpose().map_err(Error::failed)?;
            let (summary, stand_ins) = (Exported::default(), job.stand_ins.clone());
            Ok(Sink::Export(Box::new(Export { summary, csv, stand_ins })))
        };
        let mut sink = session.read(&permit, &known.stamp, start()?).await;
        if is_suspect(&permit, &sink) && session.is_usable() {
            permit = job.permit_read(purpose, known, true).await?;
            sink = session.read(&permit, &known.stamp, start()?).await;
        }
        let Sink::Export(mut export) =
            sink.map_err(|error| discreet(error, &permit.reach, job.stand_ins))?
        else {
            return Ok(Exported::default());
        };
        export.csv.iter_mut().try_for_each(csv::Writer::flush).map_err(Error::failed)?;
        Ok(Exported { used: permit.reach.used(), ..export.summary })
    }
}

/// Starts over, as an attempt may be repeated. The byte-order mark tells spreadsheets the encoding.
fn start_csv(file: &File) -> std::io::Result<csv::Writer<File>> {
    let mut file = file.try_clone()?;
    file.set_len(0)?;
    file.rewind()?;
    file.write_all("\u{feff}".as_bytes())?;
    Ok(csv::Writer::from_writer(file))
}
