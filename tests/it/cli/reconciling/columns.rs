//! Columns that no layout names, in a file whose second payment is not what it seems.

use super::providers::two_orders;
use super::*;

fn file(header: &str, first: &str, second: &str) -> String {
    format!("payment_ref,amount,{header}\npay-1,50.00,{first}\npay-2,50.00,{second}\n")
}

#[tokio::test]
async fn a_direction_is_known_by_its_header_or_by_its_values() {
    let (sale, home, _) = two_orders().await;
    for (header, credit, debit) in [
        ("Dr/Cr", "CR", "DR"),
        ("Cr/Dr", "Cr", "Dr"),
        ("DR_CR", "C", "D"),
        ("In/Out", "in", "out"),
        ("Sign", "+", "-"),
        ("Soll/Haben", "H", "S"),
        ("CdtDbtInd", "CRDT", "DBIT"),
        ("借贷标志", "贷", "借"),
    ] {
        assert_eq!(findings(&home, file(header, credit, credit), "").await, [""; 0], "{header}");
        for header in [header, "x"] {
            let found = findings(&home, file(header, credit, debit), "").await;
            assert_eq!(found, ["order_with_no_payment pay-2 -5000 5000"], "{header} {debit}");
        }
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_suspect_column_that_is_not_understood_is_named_with_its_flag() {
    let (sale, home, _) = two_orders().await;
    for (header, first, second) in [
        ("Card Status", "ok", "error"),
        ("Card Status", "00", "51"),
        ("Status at provider", "ok", "error"),
        ("Customer Payment State", "ok", "bounced"),
        ("État", "réussi", "échoué"),
        ("Cur", "SEK", "-"),
        ("x", "SEK", "other"),
        ("x", "sek", "n/a"),
        ("x", "€", "€"),
        ("x", "ok", "nope"),
        ("x", "", "-"),
        ("x", "D", "D"),
        ("Sent to bank", "fine", "bounced"),
        ("Payment method", "credit", "debit"),
    ] {
        home.write("payments.csv", file(header, first, second));
        home.shell(RECONCILE).await.fails(2, &format!("--ignore-column {header:?}"));
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_column_about_something_else_is_left_alone_and_the_verdict_names_it() {
    let (sale, home, _) = two_orders().await;
    for (header, first, second) in [
        ("Status changed at", "2027-03-02 09:30", "2027-03-02 09:31"),
        ("Shipping Status", "packed", "sent"),
        ("Card Type", "visa", "amex"),
        ("Name", "Bob", "Ann"),
        ("Note", "-", "-"),
        ("Size", "S", "M"),
    ] {
        let verdict = verdict(&home, file(header, first, second), "").await;
        assert!(verdict["ok"] == true && verdict["not_checked"].to_string().contains(header), "{verdict}");
    }
    sale.audit().await;
}
