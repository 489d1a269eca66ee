//! `doorbuster reconcile`, with payment files as providers and spreadsheets save them.

mod columns;
mod providers;

use serde_json::{Value, json};

use crate::support::*;

const RECONCILE: &str = "doorbuster reconcile $SALE payments.csv";

/// A sale of [`ITEM`] at `price`, and the shell of its auditor, who can change nothing.
async fn auditor(stack: &std::sync::Arc<Stack>, currency: &str, price: u64) -> (Sale, Home) {
    let items = json!([{"id": ITEM, "price": price, "stock": 100}, {"id": "gift", "price": 0, "stock": 1}]);
    let decimals = (currency == "PTS").then_some(1);
    let settings = json!({"id": currency, "currency": currency, "currency_decimals": decimals, "items": items});
    audited(stack.sale(0, settings).await)
}

fn audited(sale: Sale) -> (Sale, Home) {
    let mut home = Home::new();
    home.set("DOORBUSTER_URL", &format!("http://{}", sale.node.address()));
    home.set("DOORBUSTER_KEY", &sale.node.keys.auditor);
    home.set("SALE", &sale.id);
    (sale, home)
}

async fn paid(sale: &Sale, payment_ref: &str) -> Hold {
    let hold = sale.reserve_for(payment_ref).await.held();
    sale.confirm(&hold, payment_ref).await.ok();
    hold
}

/// The exit status must agree with it.
async fn verdict(home: &Home, file: impl AsRef<[u8]>, flags: &str) -> Value {
    home.write("payments.csv", file);
    let ran = home.shell(&format!("{RECONCILE} --json {flags}; echo $?")).await;
    let said = ran.ok();
    let (verdict, status) = said.split_once("}\n").unwrap_or_else(|| panic!("{}", ran.stderr()));
    let verdict: Value = serde_json::from_str(&format!("{verdict}}}")).unwrap();
    let found = verdict["findings"].as_array().unwrap();
    assert_eq!((status, &verdict["ok"]), (if found.is_empty() { "0\n" } else { "1\n" }, &json!(found.is_empty())));
    verdict
}

/// Each finding as `kind payment_ref paid expected`.
async fn findings(home: &Home, file: impl AsRef<[u8]>, flags: &str) -> Vec<String> {
    let verdict = verdict(home, file, flags).await;
    let found = verdict["findings"].as_array().unwrap();
    let line = |it: &Value| format!("{} {} {} {}", it["kind"], it["payment_ref"], it["paid"], it["expected"]);
    found.iter().map(|finding| line(finding).replace('"', "")).collect()
}

#[tokio::test]
async fn each_kind_of_disagreement_is_listed_and_nothing_changes() {
    let (sale, home) = auditor(&Stack::start().await, "EUR", 500).await;
    let first = paid(&sale, "good").await;
    for payment_ref in ["missing", "doubled", "short", "split"] {
        paid(&sale, payment_ref).await;
    }
    sale.confirm(&first, "second").with("amount", 500).await.refused("refund_required");
    let (released, shipped) = (sale.reserve("ann").await.held(), sale.reserve("bob").await.held());
    sale.release(&released).await.ok();
    sale.confirm(&released, "late").await.refused("refund_required");
    sale.confirm(&shipped, "postage").with("amount", 600).await.ok();
    sale.confirm(&sale.reserve("cy").lines(&[("gift", 1)]).await.held(), "free").await.ok();
    sale.reserve("unpaid").await.held();
    let events = sale.events().await;

    let file = "payment_ref,amount\ngood,5.00\nstray,7\ndoubled,5\nshort,4.99\ndoubled,5\nsplit,2\nsplit,3\n\
                second,5\nlate,5\npostage,6\nvoid,9\nvoid,-9\n";
    let expected = [
        "paid_with_no_order stray 700 0",
        "paid_with_no_order late 500 0",
        "order_with_no_payment missing 0 500",
        "paid_twice second 500 0",
        "paid_twice doubled 1000 500",
        "amount_differs short 499 500",
        "amount_differs postage 600 500",
    ];
    assert_eq!(findings(&home, file, "").await, expected[..6]);
    assert_eq!(findings(&home, file, "--expect paid-amount").await, expected[..6]);
    assert_eq!(findings(&home, file, "--expect total").await, expected);
    let text = home.shell(&format!("{RECONCILE} | tr -s ' '")).await.ok();
    assert!(
        text.contains("paid twice doubled 4,6 ") && text.contains("has 4.99 EUR; the orders have 5.00 EUR"),
        "{text}"
    );
    assert_eq!(sale.events().await, events);
    sale.audit().await;
}

#[tokio::test]
async fn money_that_went_back_agrees_whether_or_not_the_file_lists_refunds() {
    let (sale, home) = auditor(&Stack::start().await, "EUR", 500).await;
    let (whole, part) = (paid(&sale, "whole").await, paid(&sale, "part").await);
    sale.refund(&whole, "r-1").with("restock", true).await.ok();
    sale.refund(&part, "r-2").lines(&[]).with("amount", 150).await.ok();
    sale.confirm(&part, "extra").await.refused("refund_required");
    sale.refund(&part, "r-3").with("payment_ref", "extra").await.ok();

    let charges = "payment_ref,amount\nwhole,5\npart,5\nextra,6\n";
    for refunds in ["", "whole,-5\npart,(1.50)\nextra,6-\n", "r-1,−€5\nr-2,-1.50\nr-3,€-6\n"] {
        assert_eq!(findings(&home, format!("{charges}{refunds}"), "").await, [""; 0], "{refunds}");
    }
    assert_eq!(findings(&home, "payment_ref,amount\npart,3.50\n", "").await, [""; 0]);
    let expected = ["amount_differs r-9 -100 0", "amount_differs part 300 350", "amount_differs extra 600 0"];
    assert_eq!(findings(&home, format!("{charges}r-1,-5\nr-2,-2\nr-9,-1\n"), "").await, expected);

    // Money that came in is no refund, whichever ref it is under, and a refund is no proof of its payment.
    let expected = ["paid_twice part 650 350"];
    assert_eq!(findings(&home, format!("{charges}r-1,-5\nr-2,1.50\nr-3,-6\n"), "").await, expected);
    let expected = ["order_with_no_payment whole -500 0"];
    assert_eq!(findings(&home, "payment_ref,amount\npart,5\nr-1,-5\nr-2,-1.50\n", "").await, expected);
    sale.audit().await;
}

#[tokio::test]
async fn parts_discounts_and_shares_are_each_what_was_due() {
    let (sale, home) = auditor(&Stack::start().await, "EUR", 500).await;
    let mut holds = Vec::new();
    for buyer in ["parts", "discount", "one share", "another share", "still held"] {
        holds.push(sale.reserve_for(buyer).await.held());
    }
    sale.confirm(&holds[0], "first").with("amount", 200).await.refused("underpaid");
    sale.confirm(&holds[0], "rest").await.ok();
    sale.confirm(&holds[1], "coupon").with("discount", 100).await.ok();
    for hold in &holds[2..4] {
        sale.confirm(hold, "basket").with("amount", 500).with("shared", true).await.ok();
    }
    sale.confirm(&holds[4], "deposit").with("amount", 50).await.refused("underpaid");

    let file = "payment_ref,amount\nfirst,2\nrest,3\ncoupon,4\nbasket,10\ndeposit,0.50\n";
    assert_eq!(findings(&home, file, "").await, [""; 0]);
    assert_eq!(findings(&home, file.replace("first,2\n", ""), "").await, ["order_with_no_payment first 0 200"]);
    assert_eq!(findings(&home, file.replace("coupon,4", "coupon,5"), "").await, ["amount_differs coupon 500 400"]);
    assert_eq!(findings(&home, file.replace("basket,10", "basket,5"), "").await, ["amount_differs basket 500 1000"]);

    // The order does not say which of its payments a refund went back through.
    sale.refund(&holds[0], "r-1").lines(&[]).with("amount", 400).await.ok();
    for refunds in ["", "first,-2\nrest,-2\n", "first,-1\nrest,-3\n", "r-1,-4\n"] {
        assert_eq!(findings(&home, format!("{file}{refunds}"), "").await, [""; 0], "{refunds}");
    }
    assert_eq!(findings(&home, format!("{file}rest,-3\n"), "").await, ["amount_differs rest 0 -100"]);
    sale.audit().await;
}

#[tokio::test]
async fn an_order_that_paid_more_than_was_due_is_compared_with_what_it_received() {
    let (sale, home) = auditor(&Stack::start().await, "EUR", 500).await;
    let (hold, in_parts) = (sale.reserve("ann").await.held(), sale.reserve("bob").await.held());
    sale.confirm(&hold, "postage").with("amount", 600).await.ok();
    sale.confirm(&in_parts, "first").with("amount", 200).await.refused("underpaid");
    sale.confirm(&in_parts, "rest").with("amount", 400).await.ok();
    let file = "payment_ref,amount\npostage,6.00\nfirst,2\nrest,4\n";
    assert_eq!(findings(&home, file, "").await, [""; 0]);
    assert_eq!(findings(&home, file.replace("6.00", "5.00"), "").await, ["amount_differs postage 500 600"]);

    sale.refund(&hold, "r-1").with("restock", true).await.ok();
    for refunds in ["", "r-1,-6\n"] {
        assert_eq!(findings(&home, format!("{file}{refunds}"), "").await, [""; 0], "{refunds}");
    }
    assert_eq!(findings(&home, format!("{file}r-1,-5\n"), "").await, ["amount_differs postage 100 0"]);
    sale.audit().await;
}

#[tokio::test]
async fn an_order_of_format_1_that_received_less_than_was_due_is_a_finding() {
    let stack = Stack::from_dump(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/database.sql")).await;
    let (_sale, home) = audited(Sale { stack, id: "money".into() });
    let mut found = findings(&home, "payment_ref,amount\npay-cent,0.01\npay-shipping,6.50\n", "").await;
    found.retain(|finding| finding.contains("pay-cent") || finding.contains("pay-shipping"));
    assert_eq!(found, ["amount_differs pay-cent 1 500"]);
}

#[tokio::test]
async fn a_part_payment_that_went_back_while_its_hold_lasted_counts_for_nothing() {
    let (sale, home) = auditor(&Stack::start().await, "EUR", 500).await;
    let hold = sale.reserve("ann").await.held();
    sale.confirm(&hold, "deposit").with("amount", 200).await.refused("underpaid");
    sale.refund(&hold, "r-1").with("payment_ref", "deposit").await.ok();
    assert_eq!(findings(&home, "payment_ref,amount\ndeposit,2\nr-1,-2\n", "").await, [""; 0]);

    sale.confirm(&hold, "whole").await.ok();
    for rows in ["", "deposit,2\n", "deposit,2\nr-1,-2\n", "deposit,2\ndeposit,-2\n"] {
        assert_eq!(findings(&home, format!("payment_ref,amount\nwhole,5\n{rows}"), "").await, [""; 0], "{rows}");
    }
    let never_sent_back = "payment_ref,amount,debit\ndeposit,2,\nwhole,3,\n";
    let expected = ["amount_differs whole 300 500", "amount_differs deposit 200 0"];
    assert_eq!(findings(&home, never_sent_back, "").await, expected);
    sale.audit().await;
}

#[tokio::test]
async fn a_payment_in_the_wrong_currency_is_followed_in_that_currency() {
    let (sale, home) = auditor(&Stack::start().await, "EUR", 500).await;
    let hold = sale.reserve("ann").await.held();
    sale.confirm(&hold, "yen").with("amount", 800).with("currency", "JPY").await.refused("refund_required");
    sale.confirm(&hold, "euros").await.ok();
    let file = "payment_ref,amount,currency\neuros,5.00,EUR\nyen,800,JPY\n";
    assert_eq!(findings(&home, file, "").await, ["paid_with_no_order yen 800 0"]);

    sale.refund(&hold, "r-1").with("payment_ref", "yen").await.ok();
    assert_eq!(findings(&home, format!("{file}r-1,-800,JPY\n"), "").await, [""; 0]);
    let expected = ["amount_differs yen -800 0", "amount_differs yen 800 0"];
    assert_eq!(findings(&home, format!("{file}r-1,-8.00,EUR\n"), "").await, expected);
    sale.audit().await;
}

#[tokio::test]
async fn an_instant_checkout_needs_a_payment_only_if_it_has_a_price() {
    let items = json!([{"id": ITEM, "price": 500, "stock": 1}, {"id": "gift", "price": 0, "stock": 1}]);
    let (sale, mut home) = (Sale::with(0, json!({"checkout": "instant", "items": items})).await, Home::new());
    home.set("DOORBUSTER_URL", &format!("http://{}", sale.node.address()));
    home.set("DOORBUSTER_KEY", &sale.node.keys.shop);
    home.set("SALE", &sale.id);
    sale.reserve("ann").lines(&[("gift", 1)]).await.expect(201);
    assert_eq!(findings(&home, "payment_ref,amount\n", "").await, [""; 0]);
    sale.reserve("bob").await.expect(201);
    assert_eq!(findings(&home, "payment_ref,amount\n", "").await, ["order_with_no_payment null 0 500"]);
    sale.audit().await;
}

#[tokio::test]
async fn a_payments_file_is_the_same_however_a_spreadsheet_saved_it() {
    let (sale, home) = auditor(&Stack::start().await, "EUR", 123_450).await;
    for payment_ref in ["p-1", "007", "付款"] {
        paid(&sale, payment_ref).await;
    }
    let clean = "payment_ref,amount\np-1,1234.50\n007,1234.5\n付款,1000\n";
    let utf16 = format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(Vec<u8>, &str); 12] = [
        (format!("```csv\n{clean}```\n").into(), ""),
        (clean.replace("1234.50", "1.23450E+03").into(), ""),
        (clean.into(), ""),
        (utf16, ""),
        (
            "\u{feff}Payouts, May;\r\n;\r\nAMOUNT; Payment Ref\r\n1234,50;p-1\r\n\r\n1.234,5;007\r\n;\r\n1.000;付款"
                .into(),
            "",
        ),
        ("payment_ref,amount\np-1,\"€1,234.50\"\n=\"007\",\"EUR 1,234.50\"\n付款,\"1,000 €\"\nTotal,3469\n".into(), ""),
        ("sep=;\npayment_ref;amount\np-1;1\u{202f}234,50\u{a0}€\n'007;1 234,50 eur\n付款;1 000\n".into(), ""),
        ("day|payment_ref|amount\n1|p-1|1'234.50\n1|007|+1234.500\n1||2469\n2|付款|1000\nSum||3469.00\n".into(), ""),
        ("payment_ref,amount,currency\np-1,1234.5,eur\n007,1234.5,EUR\n付款,1000,EUR\nTotal:,,\n".into(), ""),
        ("id,gross\np-1,1234.5\n007,1234.5\n付款,1000\n".into(), "--ref-column id --amount-column Gross"),
        ("payment_ref;amount\np-1;123450\n007;123.450\n付款;100000\n".into(), "--amounts minor"),
        ("payment_ref;amount\np-1;1234,500\n007;1234,500\n付款;1.000\n".into(), "--decimal-mark ,"),
    ];
    for (round, (bytes, flags)) in files.into_iter().enumerate() {
        assert_eq!(findings(&home, bytes, flags).await, ["amount_differs 付款 100000 123450"], "file {round}");
    }
    home.write("payments.csv", "payment_ref,amount\np-1,123450\n");
    home.shell(&format!("{RECONCILE} >/dev/null")).await.fails(1, "give --amounts minor");
    sale.audit().await;
}

#[tokio::test]
async fn amounts_have_as_many_decimals_as_their_currency() {
    let stack = Stack::start().await;
    for (currency, price, amount, flags) in [
        ("JPY", 1_234, "¥1,234", ""),
        ("KWD", 1_234, "KD 1.234", "--decimal-mark ."),
        ("INR", 12_345_600, "Rs.1,23,456", ""),
        ("USD", 50, "US$.50", ""),
        ("PTS", 15, "1.5 PTS", ""),
        ("CHF", 12_345, "1.2345", "--decimals 4"),
    ] {
        let (sale, home) = auditor(&stack, currency, price).await;
        paid(&sale, "p-1").await;
        assert_eq!(findings(&home, format!("payment_ref;amount\np-1;{amount}\n"), flags).await, [""; 0], "{currency}");
        if !flags.is_empty() {
            home.shell(RECONCILE).await.fails(2, "decimals");
        }
        sale.audit().await;
    }
}

#[tokio::test]
async fn a_doubtful_row_gets_a_message_with_that_row_and_no_verdict() {
    let (sale, home) = auditor(&Stack::start().await, "EUR", 500).await;
    for payment_ref in ["007", "4200001234202701151234567891"] {
        paid(&sale, payment_ref).await;
    }
    for (rows, cause) in [
        ("\np-2;1,234", "row 4: \"1,234\" could have thousands or decimals"),
        ("p-2;1.234\np-3;1.5\np-4;1,5", "row 3: \"1.234\" could have thousands or decimals"),
        ("1.38E+10;5", "row 3: \"1.38E+10\" looks like an id that a spreadsheet has changed"),
        ("7;5", "row 3: \"7\" looks like"),
        ("4200001234202700000000000000;5", "row 3: \"4200001234202700000000000000\" looks like"),
        ("p-2;4.9999", "row 3: \"4.9999\" has more decimals than the 2 of EUR"),
        ("p-2;1.2E+3", "row 3: \"1.2E+3\" has an exponent"),
        ("p-2;$5", "row 3: \"$5\" is not an amount: the sale is in EUR"),
        ("p-2;5;USD", "row 3: the sale is in EUR, not \"USD\""),
        ("p-2;(-5)", "row 3: \"(-5)\" is not an amount: its sign is unclear"),
        ("p-2;15.01.2027", "row 3: \"15.01.2027\" is not an amount"),
        ("p-2;#####", "row 3: \"#####\" is not an amount"),
        ("p-2;99999999999999999", "row 3: \"99999999999999999\" is too large"),
        ("p-2;", "row 3: it has no amount"),
        (";5", "row 3: it has 5.00 EUR and no payment ref"),
        ("Total;15", "row 3: the total is 15.00 EUR, but the rows above add up to 5.00 EUR"),
    ] {
        home.write("payments.csv", format!("payment_ref;amount;currency\np-1;5\n{rows}\n"));
        home.shell(RECONCILE).await.fails(2, cause);
    }
    for (file, flags, cause) in [
        ("payment_ref,amount\np-1,5,50\n", "", "row 2: it has more cells"),
        ("payment_ref,amount\np-1,5.50\n", "--amounts minor", "row 2: \"5.50\" is not a whole number"),
        ("payment_ref,amount\np-1,5.50\n", "--decimal-mark ,", "row 2: \"5.50\" does not have ,"),
        ("id,amount\np-1,5\n", "", "--ref-column"),
    ] {
        home.write("payments.csv", file);
        home.shell(&format!("{RECONCILE} {flags}")).await.fails(2, cause);
    }
    home.shell("doorbuster reconcile no-such-sale payments.csv --ref-column id").await.fails(1, "not_found");
    sale.audit().await;
}

#[tokio::test]
async fn a_column_that_changes_what_a_row_means_is_understood_or_stops_the_command() {
    let (sale, home) = auditor(&Stack::start().await, "EUR", 500).await;
    paid(&sale, "p-1").await;
    let (unpaid, refunded) = ("order_with_no_payment p-1 0 500", "amount_differs p-1 300 500");
    for (header, rows, finding) in [
        ("Payment Status", "p-1,5,FAILED", unpaid),
        ("captured", "p-1,5,false", unpaid),
        ("x", "p-1,5,declined", unpaid),
        ("transactionType", "p-1,5,sale\np-1,2,Refund\np-1,1,fee", refunded),
        ("D/C", "p-1,5,C\np-1,2,D", refunded),
        ("refund_id", "p-1,5,\np-1,-2,r-1", refunded),
        ("Amount Refunded", "p-1,5,2", refunded),
    ] {
        assert_eq!(findings(&home, format!("payment_ref,amount,{header}\n{rows}\n"), "").await, [finding], "{header}");
    }
    for (header, value, flag, rest, expected) in [
        ("Zahlungsstatus", "offen", "--meaning", "Zahlungsstatus:offen=ignored", &[unpaid][..]),
        ("status", "refunded", "--meaning", "status:refunded=reversed", &["amount_differs p-1 0 500"]),
        ("Voided", "true", "--meaning", "voided:true=ignored", &[unpaid]),
        ("收/支", "其他", "--meaning", "收/支:其他=paid", &[]),
        ("Refund Status", "succeeded", "--meaning", "refund_status:succeeded=reversed", &["amount_differs p-1 0 500"]),
        ("refunded_at", "May", "--ignore-column", "refunded_at", &[]),
        ("Returned", "2", "--refund-column", "returned", &[refunded]),
        ("State", "Ohio", "--ignore-column", "state", &[]),
        ("Ccy", "978", "--ignore-column", "ccy", &[]),
        ("x", "sek", "--ignore-column", "x", &[]),
    ] {
        let file = format!("payment_ref,amount,{header}\np-1,5,{value}\n");
        home.write("payments.csv", &file);
        let ran = home.shell(RECONCILE).await;
        ran.fails(2, &format!("column {header:?}"));
        ran.fails(2, flag);
        assert_eq!(findings(&home, file, &format!("{flag} {rest}")).await, expected, "{header}");
    }
    home.write("payments.csv", "payment_ref,Amount (USD)\np-1,5\n");
    home.shell(&format!("{RECONCILE} --amount-column 'Amount (USD)'")).await.fails(2, "EUR, not \"USD\"");

    let verdict = verdict(&home, "payment_ref,amount,State\np-1,5,Ohio\n", "--ignore-column state").await;
    let gaps = json!([
        "refunds: the file lists none",
        "currencies: none is named in 1 row",
        "statuses: the file has none, so every row counts as money that moved",
        "column \"State\" (--ignore-column)",
        "fees, payouts and exchange rates",
    ]);
    assert_eq!([&verdict["checked"], &verdict["not_checked"]], [&json!(["payments"]), &gaps]);
    sale.audit().await;
}
