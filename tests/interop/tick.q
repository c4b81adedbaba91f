trade:([]time:`timespan$();sym:`g#`symbol$();price:`float$();size:`long$())
quote:([]time:`timespan$();sym:`g#`symbol$();bid:`float$();ask:`float$())
