//! The behavior of the explain page in a browser.

use crate::browser::assert_in_chromium;
use crate::explain::write_input;
use crate::run_ralab;

/// Runs `script` on the page of the sample's `interpret`, with the further `arguments` of `ralab explain`.
fn assert_on_interpreter_page(arguments: &[&str], script: &str) {
    let directory = tempfile::tempdir().unwrap();
    let command = ["explain", "sample:interpreter", "--function", "interpret", "-o", "page.html"];
    run_ralab(directory.path(), &[&command, arguments].concat(), 0);
    assert_in_chromium(&directory.path().join("page.html"), script);
}

#[test]
#[ignore = "needs Chromium"]
fn only_visible_rows_are_drawn_and_a_selected_value_lists_its_decisions() {
    let directory = tempfile::tempdir().unwrap();
    write_input(directory.path(), 20_000);
    run_ralab(directory.path(), &["explain", "input.ra", "-o", "page.html"], 0);
    assert_in_chromium(
        &directory.path().join("page.html"),
        "const isOneScreen = () => all('.inst').length > 10 && all('.inst').length < 120;
        expect('first screen', [isOneScreen(), all('img').length, all('.row.spill').length >= 8], [true, 0, true]);
        one('.segment').click();
        expect('columns', all('#panel h3').length, 2);
        expect('decisions', one('.decisions').textContent.includes('spilled'));
        one('.lines a').click();
        expect('last screen', [isOneScreen(), all('.row.reload').length > 0, view.inst > 20000], [true, true, true]);",
    );
}

#[test]
#[ignore = "needs Chromium"]
fn two_allocators_fit_in_1280_pixels_with_no_line_cut() {
    for (target, second_allocator) in [("x86_64", "llvm-greedy"), ("aarch64", "linear")] {
        assert_on_interpreter_page(
            &["--target", target, "-a", "greedy", "-a", second_allocator],
            "expect('window', innerWidth, 1280);
            expect('overflow', [scroller, panel, one('header')].map((node) => node.scrollWidth > node.clientWidth), [false, false, false]);
            for (let top = 0; top < sheet.offsetHeight; top += scroller.clientHeight) {
                scroller.scrollTop = top;
                drawViewport();
                const isCut = (row) => row.scrollWidth > row.clientWidth || row.getBoundingClientRect().right > scroller.clientWidth;
                expect('cut rows', all('.row').filter(isCut).map((row) => row.textContent), []);
            }
            const results = page.columns.flatMap((column) => column.lines.flat());
            expect('unallocated operands', results.filter(({ text }) => /%\\d/.test(text.split(' ; ')[0])), []);",
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn rankings_search_and_history_lead_to_the_code() {
    assert_on_interpreter_page(
        &[],
        "for (const table of all('.values, .loops')) {
            const costs = [...table.rows].slice(1).map((row) => +row.cells[table.className === 'values' ? 1 : 2].textContent);
            expect('ranking', costs, costs.toSorted((a, b) => b - a));
        }
        expect('tables', all('.values, .loops').length, 4);
        expect('reason has links', one('.values td:last-child').querySelectorAll('a').length > 1);
        const isTargetVisible = () => {
            const { top, bottom } = one('.target').getBoundingClientRect();
            return top >= heads.getBoundingClientRect().bottom - 1 && bottom <= innerHeight;
        };

        scroller.scrollTop = 1234;
        const link = one('.values a'), name = link.textContent;
        link.focus();
        link.click();
        expect('value link', [isTargetVisible(), one('.target').textContent.includes(name)], [true, true]);
        expect('focus', document.activeElement.id, 'panel');
        await goBack();
        expect('Back', [scroller.scrollTop, all('.values').length], [1234, 2]);

        expect('links without keyboard access', all('a').filter((link) => !link.href || link.tabIndex < 0).length, 0);
        const lastLink = all('#rows a').at(-1), lastInst = all('.inst').at(-1);
        lastLink.focus();
        drawViewport();
        expect('focus survives scrolling', [document.activeElement === lastLink, lastInst.nextSibling !== null], [true, true]);

        const find = (query) => {
            one('#find').value = query;
            one('#next').click();
            return one('#matches').textContent;
        };
        for (const query of ['reload', 'SLOT2', 'r15', 'mov32', name]) {
            expect(query, [find(query).startsWith('1 of '), isTargetVisible(), all('.target mark').length > 0], [true, true, true]);
        }
        const count = +find('reload').split(' ')[2], firstInst = view.inst;
        expect('next', [find('reload'), view.inst > firstInst], [`2 of ${count}`, true]);
        one('#previous').click();
        expect('previous', view.inst, firstInst);
        expect('reasons', find('in the way').endsWith('in a reason'));
        expect('instruction', [find('i100'), one('.target').id], ['1 of 1', 'i100']);
        expect('no match', find('(nowhere'), 'No match');",
    );
}
