/ The tables that stored_queries_test.c writes as a kdb+ database, in the order of their dates.
days:2024.01.01 2024.01.02
tickers:`AAA`BBB`CCC
moments:{([]date:days)cross([]sym:tickers)cross([]time:0D09:30+x*til y)}
bbo:update ask:bid+.02 from update bid:100+.01*i mod 7 from moments[0D00:00:00.5;4000]
trade:update price:100+.01*i mod 5,size:100f*1+i mod 3,ex:"NT"i mod 2,corr:0h from moments[0D00:00:01;100]
gaps:([]date:days;time:0D10;sym:`feed;fromSeq:5 9)
h:([]date:days 0 0 1;z:1 2 9)
