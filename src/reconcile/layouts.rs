//! The layouts of payment files that are recognized by their headers. Each layout is only data, and no other code names
//! a provider.

use super::meaning::Meaning::{
    Ignored, Paid, PartlyRefundedLater, Refund, Refunded, RefundedLater, Reversed, Sale, Transfer,
};
use super::meaning::Vocabulary;

type Names = &'static [&'static str];

pub struct Layout {
    pub name: &'static str,
    /// A file has this layout if its header has all of these columns.
    pub known_by: Names,
    /// The columns that may hold the ref that the shop gave to `confirm`, the provider's own id first.
    pub refs: Names,
    /// The columns that name the original payment of a refund that has an id of its own.
    pub parent_refs: Names,
    /// The signed amount before fees, in the buyer's currency. Here and in the next two lists, a row's first column
    /// that is not empty counts.
    pub amounts: Names,
    /// Money that went out, with or without a minus sign.
    pub debits: Names,
    pub currencies: Names,
    /// The currency of a row that names none.
    pub currency: Option<&'static str>,
    /// The columns that say whether a row moved money, and which way.
    pub statuses: &'static [(&'static str, Vocabulary)],
    /// Columns that show that something went wrong, each with the status column that says what came of it. A row that
    /// fills the first and not the second is not understood.
    pub details: &'static [(&'static str, &'static str)],
    /// Columns that look like a status, a refund or a currency, and do not change what a row means.
    pub unrelated: Names,
    pub lists: Lists,
    /// The character that the provider puts before each value so that spreadsheets keep it as text.
    pub text_mark: Option<char>,
    /// The character that starts a comment line.
    pub comment_mark: Option<char>,
    /// The footer counts the rows after these labels, on the same line or under them.
    pub row_counts: Names,
}

impl Layout {
    pub fn is_a_providers(&self) -> bool {
        !self.known_by.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lists {
    Everything,
    Payments,
    Refunds,
}

/// A file of the user's own making. The columns that it does not name are judged by their headers and values.
pub const PLAIN: Layout = Layout {
    name: "a plain table",
    known_by: &[],
    refs: &["payment_ref"],
    parent_refs: &[],
    amounts: &["amount"],
    debits: &["amount refunded", "refunded amount", "refund amount", "debit", "退款金额"],
    currencies: &[],
    currency: None,
    statuses: &[],
    details: &[],
    unrelated: &[],
    lists: Lists::Payments,
    text_mark: None,
    comment_mark: None,
    row_counts: &[],
};

const PROVIDER: Layout = Layout { debits: &[], lists: Lists::Everything, ..PLAIN };

/// The first layout that matches a header is used.
pub const PROVIDERS: &[Layout] = &[
    Layout {
        name: "Stripe's payments export",
        known_by: &["id", "Amount", "Amount Refunded", "Currency", "Status"],
        refs: &["id", "PaymentIntent ID", "Checkout Session ID", "Invoice ID"],
        amounts: &["Amount"],
        debits: &["Amount Refunded"],
        currencies: &["Currency"],
        statuses: &[
            ("Status", STRIPE_STATUSES),
            ("Captured", &[(Paid, &["true"]), (Ignored, &["false"])]),
            (
                "Dispute Status",
                &[
                    (Paid, &["", "won", "prevented", "warning*"]),
                    (Reversed, &["lost", "needs_response", "under_review"]),
                ],
            ),
        ],
        details: &[
            ("Disputed Amount", "Dispute Status"),
            ("Dispute Date (UTC)", "Dispute Status"),
            ("Dispute Reason", "Dispute Status"),
            ("Dispute Evidence Due (UTC)", "Dispute Status"),
        ],
        ..PROVIDER
    },
    Layout {
        name: "Stripe's balance report",
        known_by: &["reporting_category", "gross", "currency"],
        refs: &["charge_id", "payment_intent_id", "source_id"],
        amounts: &["customer_facing_amount", "gross"],
        currencies: &["customer_facing_currency", "currency"],
        statuses: &[("reporting_category", STRIPE_CATEGORIES)],
        ..PROVIDER
    },
    Layout {
        name: "PayPal's activity download",
        known_by: &["Transaction ID", "Type", "Status", "Currency", "Gross"],
        refs: &["Transaction ID", "Reference Txn ID", "Invoice Number", "Custom Number"],
        parent_refs: &["Reference Txn ID"],
        amounts: &["Gross"],
        currencies: &["Currency"],
        statuses: &[
            ("Type", PAYPAL_TYPES),
            ("Status", PAYPAL_STATUSES),
            ("Balance Impact", &[(Paid, &["Credit", ""]), (Refund, &["Debit"]), (Ignored, &["Memo"])]),
        ],
        unrelated: &["Counterparty Status", "Authorization Review Status"],
        ..PROVIDER
    },
    Layout {
        name: "Adyen's settlement details report",
        known_by: &["Psp Reference", "Type", "Gross Currency", "Gross Debit (GC)", "Gross Credit (GC)"],
        refs: &["Psp Reference", "Merchant Reference", "Modification Reference"],
        amounts: &["Gross Credit (GC)"],
        debits: &["Gross Debit (GC)"],
        currencies: &["Gross Currency"],
        statuses: &[("Type", ADYEN_TYPES)],
        ..PROVIDER
    },
    Layout {
        name: "Alipay's trade bill",
        known_by: &["支付宝交易号", "业务类型", "订单金额（元）"],
        refs: &["支付宝交易号", "商户订单号"],
        amounts: &["订单金额（元）"],
        statuses: &[("业务类型", &[(Paid, &["交易"]), (Refund, &["退款"])])],
        row_counts: &["#交易合计", "#退款合计"],
        ..ALIPAY
    },
    Layout {
        name: "Alipay's account bill",
        known_by: &["账务流水号", "业务类型", "收入金额（+元）", "支出金额（-元）"],
        refs: &["业务流水号", "商户订单号"],
        amounts: &["收入金额（+元）"],
        debits: &["支出金额（-元）"],
        statuses: &[(
            "业务类型",
            &[
                (Sale, &["在线支付", "交易付款", "转账", "其它"]),
                (Paid, &["交易退款", "退款*"]),
                (Ignored, &["收费", "退费"]),
                (Transfer, &["提现", "充值"]),
            ],
        )],
        row_counts: &["#收入合计", "#支出合计"],
        ..ALIPAY
    },
    Layout {
        name: "WeChat Pay's bill of refunds",
        known_by: &["微信订单号", "交易状态", "退款申请时间"],
        lists: Lists::Refunds,
        ..WECHAT
    },
    Layout {
        name: "WeChat Pay's bill", known_by: &["微信订单号", "交易状态", "微信退款单号"], ..WECHAT
    },
    Layout {
        name: "WeChat Pay's bill of payments",
        known_by: &["微信订单号", "交易状态"],
        lists: Lists::Payments,
        ..WECHAT
    },
];

const ALIPAY: Layout = Layout { currency: Some("CNY"), comment_mark: Some('#'), ..PROVIDER };

/// The first amounts are what the shop asked for. The later ones leave out coupons, and older bills have only those.
const WECHAT: Layout = Layout {
    refs: &["微信订单号", "商户订单号"],
    amounts: &["订单金额", "总金额", "应结订单金额"],
    debits: &["申请退款金额", "退款金额"],
    currencies: &["货币种类"],
    currency: Some("CNY"),
    statuses: &[
        ("交易状态", &[(Paid, &["SUCCESS"]), (Refund, &["REFUND", "REVOKED"])]),
        // A bill is written once, so it goes on showing a refund as it was on that day.
        ("退款状态", &[(Paid, &["", "SUCCESS", "PROCESSING"]), (Ignored, &["FAIL"])]),
    ],
    unrelated: &["交易类型", "退款类型", "充值券退款金额", "代金券退款金额", "企业红包退款金额"],
    text_mark: Some('`'),
    row_counts: &["总交易单数"],
    ..PROVIDER
};

const STRIPE_STATUSES: Vocabulary = &[
    (Paid, &["Paid", "Succeeded"]),
    (Refunded, &["Refunded", "Partially Refunded"]),
    (Ignored, &["Failed", "Blocked", "Canceled", "Incomplete", "Pending", "Processing", "Uncaptured", "requires*"]),
];

const STRIPE_CATEGORIES: Vocabulary = &[
    (Paid, &["charge", "refund_failure", "dispute_reversal"]),
    (Refund, &["refund", "dispute", "charge_failure", "partial_capture_reversal"]),
    (Ignored, &["fee", "tax", "network_cost", "contribution", "platform*"]),
    (Transfer, &["other_adjustment", "*reserved_funds"]),
    (Transfer, &["payout*", "transfer*", "topup*", "advance*", "anticipation*", "connect*", "issuing*"]),
];

const PAYPAL_TYPES: Vocabulary = &[
    (Paid, &["Payment Refund", "Payment Reversal", "Chargeback", "Chargeback Reversal", "*(IPR) reversal"]),
    (Ignored, &["*Fee", "Fee*"]),
    (Transfer, &["*Hold", "*Hold for*", "Hold on*", "*Release", "*Withdrawal*", "*Deposit*"]),
    (Ignored, &["*Currency Conversion", "*Authorization", "Order", "Shopping Cart Item", "Invoice*", "Request*"]),
    (Sale, &["*Payment"]),
];

/// The status of a refunded payment says so. The refund has its own row, unless it came after the file's last day.
const PAYPAL_STATUSES: Vocabulary = &[
    (Paid, &["Completed", "Cleared"]),
    (RefundedLater, &["Refunded", "Reversed"]),
    (PartlyRefundedLater, &["Partially Refunded"]),
    (Ignored, &["Pending", "Denied", "Failed", "Canceled", "Cancelled", "Expired", "Voided", "Unclaimed"]),
];

const ADYEN_TYPES: Vocabulary = &[
    (Paid, &["Settled*", "Refunded*", "Chargeback*", "SecondChargeback", "CaptureFailed", "RefundFailed"]),
    (Ignored, &["Fee", "PaymentCost", "InvoiceDeduction", "MiscCosts", "AdvancementCommission*"]),
    (Transfer, &["*Payout", "Balancetransfer", "DepositCorrection", "ReserveAdjustment", "ManualCorrected"]),
];
