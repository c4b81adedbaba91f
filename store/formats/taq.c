#include "store/formats/taq.h"

static const struct taq_field quote_fields[] = {
    {"Time", "time", NULL},
    {"Exchange", "ex", NULL},
    {"Symbol", "sym", NULL},
    {"Bid_Price", "bid", NULL},
    {"Bid_Size", "bsize", NULL},
    {"Offer_Price", "ask", "Ask_Price"},
    {"Offer_Size", "asize", "Ask_Size"},
    {"Quote_Condition", "cond", NULL},
    {"Sequence_Number", "seq", NULL},
    {"National_BBO_Ind", "nationalBBOIndicator", "NBBO_Indicator"},
    {"FINRA_BBO_Indicator", "finraBBOIndicator", "NASD_BBO_Ind"},
    {"FINRA_ADF_MPID_Indicator", "finraADFMpidIndicator", NULL},
    {"Quote_Cancel_Correction", "corr", NULL},
    {"Source_Of_Quote", "source", NULL},
    {"Retail_Interest_Indicator", "retailInterestIndicator", "Retail_Interest_Indicator_RPI"},
    {"Short_Sale_Restriction_Indicator", "shortSaleRestrictionIndicator", NULL},
    {"LULD_BBO_Indicator", "LULDBBOIndicator", NULL},
    {"SIP_Generated_Message_Identifier", "SIPGeneratedMessageIdentifier", NULL},
    {"National_BBO_LULD_Indicator", "nationalBBOLULDIndicator", "NBBO_LULD_Indicator"},
    {"Participant_Timestamp", "participantTimestamp", NULL},
    {"FINRA_ADF_Timestamp", "FINRAADFTimestamp", NULL},
    {"FINRA_ADF_Market_Participant_Quote_Indicator", "FINRAADFMarketParticipantQuoteIndicator",
     NULL},
    {"Security_Status_Indicator", "securityStatusIndicator", NULL},
};

static const struct taq_field trade_fields[] = {
    {"Time", "time", NULL},
    {"Exchange", "ex", NULL},
    {"Symbol", "sym", NULL},
    {"Sale Condition", "cond", NULL},
    {"Trade Volume", "size", NULL},
    {"Trade Price", "price", NULL},
    {"Trade Stop Stock Indicator", "stop", NULL},
    {"Trade Correction Indicator", "corr", NULL},
    {"Sequence Number", "seq", "Trade Sequence Number"},
    {"Trade Id", "tradeId", NULL},
    {"Source of Trade", "source", NULL},
    {"Trade Reporting Facility", "tradeReportingFacility", NULL},
    {"Participant Timestamp", "participantTimestamp", NULL},
    {"Trade Reporting Facility TRF Timestamp", "tradeReportingFacilityTRFTimestamp",
     "TRF Timestamp"},
    {"Trade Through Exempt Indicator", "tradeThroughExemptIndicator", NULL},
};

static const struct taq_field master_fields[] = {
    {"Symbol", "sym", NULL},
    {"Security_Description", "description", NULL},
    {"CUSIP", "cusip", NULL},
    {"Security_Type", "securityType", NULL},
    {"SIP_Symbol", "SIPSymbol", NULL},
    {"Old_Symbol", "oldSym", NULL},
    {"Test_Symbol_Flag", "testFlag", NULL},
    {"Listed_Exchange", "ex", NULL},
    {"Tape", "tape", NULL},
    {"Unit_Of_Trade", "unit", NULL},
    {"Round_Lot", "roundLot", NULL},
    {"NYSE_Industry_Code", "NYSEIndustryCode", NULL},
    {"Shares_Outstanding", "sharesOutstanding", NULL},
    {"Halt_Delay_Reason", "haltDelayReason", NULL},
    {"Specialist_Clearing_Agent", "specialistClearingAgent", NULL},
    {"Specialist_Clearing_Number", "specialistClearingNumber", NULL},
    {"Specialist_Post_Number", "specialistPostNumber", NULL},
    {"Specialist_Panel", "specialistPanel", NULL},
    {"TradedOnNYSEMKT", "tradedOnNYSEMKT", "TradedOnNYSEAmerican"},
    {"TradedOnNASDAQBX", "tradedOnNASDAQBX", NULL},
    {"TradedOnNSX", "tradedOnNSX", NULL},
    {"TradedOnFINRA", "tradedOnFINRA", NULL},
    {"TradedOnISE", "tradedOnISE", NULL},
    {"TradedOnEdgeA", "tradedOnEdgeA", NULL},
    {"TradedOnEdgeX", "tradedOnEdgeX", NULL},
    {"TradedOnNYSETexas", "tradedOnNYSETexas", "TradedOnCHX"},
    {"TradedOnNYSE", "tradedOnNYSE", NULL},
    {"TradedOnArca", "tradedOnArca", NULL},
    {"TradedOnNasdaq", "tradedOnNasdaq", NULL},
    {"TradedOnCBOE", "tradedOnCBOE", NULL},
    {"TradedOnPSX", "tradedOnPSX", NULL},
    {"TradedOnBATSY", "tradedOnBATSY", NULL},
    {"TradedOnBATS", "tradedOnBATS", NULL},
    {"TradedOnIEX", "tradedOnIEX", NULL},
    {"Tick_Pilot_Indicator", "tickPilotIndicator", NULL},
    {"Effective_Date", "effectiveDate", NULL},
    {"TradedOnLTSE", "tradedOnLTSE", NULL},
    {"TradedOnMEMX", "tradedOnMEMX", NULL},
    {"TradedOnMIAX", "tradedOnMIAX", NULL},
    {"TradedOn24X", "tradedOn24X", NULL},
};

const struct taq_file taq_files[TAQ_KIND_COUNT] = {
    [TAQ_QUOTES] =
        {"EQY_US_ALL_BBO_", "bbo", {"bid", "cond"}, COUNT_OF(quote_fields), quote_fields},
    [TAQ_TRADES] =
        {"EQY_US_ALL_TRADE_", "trade", {"price", "size"}, COUNT_OF(trade_fields), trade_fields},
    [TAQ_MASTER] = {"EQY_US_ALL_REF_MASTER_",
                    "master",
                    {"description", "cusip"},
                    COUNT_OF(master_fields),
                    master_fields},
};

const char taq_master_schema[] =
    "master:([] time:`timespan$(); sym:`symbol$(); description:(); cusip:`symbol$(); "
    "securityType:`symbol$(); SIPSymbol:`symbol$(); oldSym:`symbol$(); testFlag:`boolean$(); "
    "ex:`char$(); tape:`char$(); unit:`int$(); roundLot:`int$(); NYSEIndustryCode:`symbol$(); "
    "sharesOutstanding:`float$(); haltDelayReason:`char$(); specialistClearingAgent:`symbol$();"
    " specialistClearingNumber:`symbol$(); specialistPostNumber:`int$(); "
    "specialistPanel:`symbol$(); tradedOnNYSEMKT:`boolean$(); tradedOnNASDAQBX:`boolean$(); "
    "tradedOnNSX:`boolean$(); tradedOnFINRA:`boolean$(); tradedOnISE:`boolean$(); "
    "tradedOnEdgeA:`boolean$(); tradedOnEdgeX:`boolean$(); tradedOnNYSETexas:`boolean$(); "
    "tradedOnNYSE:`boolean$(); tradedOnArca:`boolean$(); tradedOnNasdaq:`boolean$(); "
    "tradedOnCBOE:`boolean$(); tradedOnPSX:`boolean$(); tradedOnBATSY:`boolean$(); "
    "tradedOnBATS:`boolean$(); tradedOnIEX:`boolean$(); tickPilotIndicator:`char$(); "
    "effectiveDate:`date$(); tradedOnLTSE:`boolean$(); tradedOnMEMX:`boolean$(); "
    "tradedOnMIAX:`boolean$(); tradedOn24X:`boolean$())";
