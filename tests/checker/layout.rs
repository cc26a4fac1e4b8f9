//! Maps a target's registers to byte addresses, from class sizes and sub-register offsets. The checker uses
//! register units and lane masks instead, so the two have independent models of aliasing.

use std::ops::Range;

use alloc_core::{ClassId, IndexVec, PReg, SubRegIdx, Target};

pub struct Layout {
    /// The bytes of each register, lowest first.
    pub bytes: IndexVec<PReg, Vec<usize>>,
    /// For each register, the bytes of its super-registers that belong to no sub-register.
    pub super_only_bytes: IndexVec<PReg, Vec<usize>>,
    pub size: usize,
}

impl Layout {
    pub fn new(target: &Target) -> Self {
        let registers = &target.spec().registers;
        let mut widths: IndexVec<PReg, usize> = registers.iter().map(|_| 1).collect();
        for class in &target.spec().classes {
            class.order.iter().for_each(|&reg| widths[reg] = widths[reg].max(class.spill_size as usize));
        }
        for (reg, register) in registers.iter_enumerated() {
            for &(index, part) in &register.sub_registers {
                let span = get_byte_range(target, index);
                (widths[reg], widths[part]) = (widths[reg].max(span.end), widths[part].max(span.len()));
            }
        }

        let empty: IndexVec<PReg, Vec<usize>> = registers.iter().map(|_| Vec::new()).collect();
        let mut layout = Self { bytes: empty.clone(), super_only_bytes: empty, size: 0 };
        let mut smallest_first: Vec<PReg> = registers.indices().collect();
        smallest_first.sort_by_key(|&reg| registers[reg].sub_registers.len());
        for reg in smallest_first {
            let mut bytes = vec![None; widths[reg]];
            // SystemZ names a nested sub-register by the inner index alone, so only the offsets of direct
            // sub-registers are reliable.
            let parts = &registers[reg].sub_registers;
            let is_inner = |part: PReg| {
                parts
                    .iter()
                    .flat_map(|&(_, outer)| &registers[outer].sub_registers)
                    .any(|&(_, inner)| inner == part)
            };
            for &(index, part) in parts.iter().filter(|&&(_, part)| !is_inner(part)) {
                get_byte_range(target, index)
                    .zip(&layout.bytes[part])
                    .for_each(|(offset, &byte)| bytes[offset] = Some(byte));
            }
            let first_new = layout.size;
            let mut new_addresses = first_new..;
            layout.bytes[reg] =
                bytes.into_iter().flat_map(|byte| byte.or_else(|| new_addresses.next())).collect();
            layout.size = new_addresses.start;
            for &(_, part) in &registers[reg].sub_registers {
                layout.super_only_bytes[part].extend(first_new..layout.size);
            }
        }
        layout
    }

    /// The bytes of a value of `class` that `index` names.
    pub fn get_sub_range(&self, target: &Target, class: ClassId, index: SubRegIdx) -> Range<usize> {
        if index == SubRegIdx::WHOLE {
            return 0..target.class(class).spill_size as usize;
        }
        let whole = target.order(class).regs()[0];
        // A mutant may use a register of another class, with other parts.
        let Some(part) = target.sub_reg(whole, index) else { return get_byte_range(target, index) };
        let start = self.bytes[whole].iter().position(|&byte| byte == self.bytes[part][0]).unwrap();
        start..start + get_byte_range(target, index).len()
    }
}

fn get_byte_range(target: &Target, index: SubRegIdx) -> Range<usize> {
    let Some((offset, size)) = target.spec().sub_reg_indices[index].bits else {
        return get_tuple_byte_range(target, index).expect("the index names a part of some register");
    };
    usize::from(offset / 8)..usize::from((offset + size).div_ceil(8))
}

/// LLVM gives no offsets for the halves of a pair of AVX-512 masks, so they share it evenly.
fn get_tuple_byte_range(target: &Target, index: SubRegIdx) -> Option<Range<usize>> {
    target.spec().registers.iter_enumerated().find_map(|(reg, register)| {
        let position = register.sub_registers.iter().position(|&(other, _)| other == index)?;
        let size =
            target.class(target.minimal_class(reg)?).spill_size as usize / register.sub_registers.len();
        Some(position * size..(position + 1) * size)
    })
}
