/* Fills a database in memory, then joins, sorts, groups and updates it. An argument replaces the SQL. */
#include <stdio.h>

#include "sqlite3.h"

static const char WORK[] =
    "CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT UNIQUE, region INTEGER, spent REAL DEFAULT 0);"
    "CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INTEGER, day TEXT, amount REAL, note TEXT);"
    "CREATE TRIGGER tally AFTER INSERT ON sale BEGIN"
    "  UPDATE customer SET spent = spent + new.amount WHERE id = new.customer; END;"
    "BEGIN;"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)"
    "  INSERT INTO customer(id, name, region) SELECT i, printf('c%x-%d', i * 7919 % 4093, i), i % 13 FROM n;"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)"
    "  INSERT INTO sale SELECT i, 1 + i * i % 997, date('2020-01-01', '+' || (i * 31 % 1400) || ' days'),"
    "    (i * 37 % 5000) / 4.0, json_object('size', i % 7, 'tag', hex(i * 2654435761 % 65536)) FROM n;"
    "COMMIT;"
    "CREATE INDEX by_customer ON sale(customer, day);"
    "ANALYZE;"
    "SELECT region, count(*), sum(amount), max(day) FROM sale JOIN customer ON customer.id = sale.customer"
    "  GROUP BY region ORDER BY 3 DESC;"
    "SELECT name, spent, rank() OVER (PARTITION BY region ORDER BY spent DESC) AS place FROM customer"
    "  ORDER BY place, name LIMIT 10;"
    "SELECT note ->> 'size', count(DISTINCT note ->> 'tag'), round(avg(amount), 2) FROM sale GROUP BY 1;"
    "SELECT strftime('%Y', day), count(*) FROM sale WHERE note LIKE '%33%' OR note GLOB '*3[0-4]\"*' GROUP BY 1;"
    "SELECT count(*) FROM customer WHERE NOT EXISTS"
    "  (SELECT 1 FROM sale WHERE sale.customer = customer.id AND day > '2023');"
    "UPDATE sale SET amount = amount * 2, note = upper(replace(note, 'tag', 'label')) WHERE id % 3 = 0;"
    "SAVEPOINT undone; DELETE FROM sale WHERE customer % 2 = 0; ROLLBACK TO undone; RELEASE undone;"
    "DELETE FROM sale WHERE amount < 100;"
    "VACUUM;"
    "SELECT count(*), total(amount), length(group_concat(note)) FROM sale;"
    "PRAGMA integrity_check;";

static int print_row(void *unused, int count, char **values, char **names) {
    for (int column = 0; column < count; column++)
        printf("%s%c", values[column] ? values[column] : "NULL", column + 1 < count ? '|' : '\n');
    return 0;
}

int main(int argc, char **argv) {
    sqlite3 *db;
    if (sqlite3_open(":memory:", &db) || sqlite3_exec(db, argc > 1 ? argv[1] : WORK, print_row, 0, 0)) {
        printf("failed: %s\n", sqlite3_errmsg(db));
        return 1;
    }
    /* Short statements, so that the parser and planner get their share. */
    for (int round = 0; argc == 1 && round < 1000; round++) {
        char *query = sqlite3_mprintf("SELECT name, (SELECT max(amount) FROM sale WHERE customer = c.id)"
                                      " FROM customer c WHERE id IN (%d, %d) AND region < 12 ORDER BY name",
                                      round, 1000 - round);
        if (sqlite3_exec(db, query, round % 250 ? 0 : print_row, 0, 0)) return 1;
        sqlite3_free(query);
    }
    return sqlite3_close(db);
}
