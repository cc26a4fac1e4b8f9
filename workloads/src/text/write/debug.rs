//! The writer for debug values and debug edits.

use std::fmt::{self, Write};

use alloc_core::{InsertPoint, Location, ids};

use super::{FunctionWriter, NUMBER_COLUMN};

impl FunctionWriter<'_> {
    pub(super) fn write_debug_values(&mut self, insert_point: InsertPoint) -> fmt::Result {
        let InsertPoint::After(inst) = insert_point else { return Ok(()) };
        for id in ids(self.function.debug_values_after(inst)) {
            let (value, start) = (&self.function.debug_values[id], self.out.len());
            match value.variable {
                Some(variable) => write!(self.out, "  ! {variable}")?,
                None => write!(self.out, "  ! _")?,
            }
            let locations = self.allocation.and_then(|allocation| allocation.debug.initial.get(id));
            for (index, &(vreg, sub)) in value.operands.iter().enumerate() {
                write!(self.out, "{}", if index == 0 { " = " } else { ", " })?;
                self.write_vreg(vreg, sub)?;
                if let Some(&location) = locations.and_then(|locations| locations.get(index)) {
                    self.write_debug_location(" @", location)?;
                }
            }
            self.write_attributes([
                (value.expression != 0).then(|| format!("expression {}", value.expression))
            ])?;
            let padding = NUMBER_COLUMN.saturating_sub(self.out.len() - start);
            writeln!(self.out, "{:padding$} # {id}", "")?;
        }
        Ok(())
    }

    pub(super) fn write_debug_edits(&mut self, insert_point: InsertPoint, position: u32) -> fmt::Result {
        let edits = self.allocation.map_or(&[][..], |allocation| allocation.debug.edits_at(insert_point));
        for edit in edits.iter().filter(|edit| edit.position == position) {
            write!(self.out, "    + debug {}{}", edit.value, if edit.ends { " leaves" } else { "" })?;
            for (index, &location) in edit.locations.iter().enumerate() {
                self.write_debug_location(if index == 0 { " " } else { ", " }, location)?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }

    fn write_debug_location(&mut self, prefix: &str, location: Location) -> fmt::Result {
        match location {
            Location::Reg(reg) => write!(self.out, "{prefix}{}", self.format_register(reg)),
            Location::Slot(slot) => write!(self.out, "{prefix}{slot}"),
            Location::Remat(inst) => write!(self.out, "{prefix}remat {inst}"),
            Location::Nowhere => Ok(()),
        }
    }
}
