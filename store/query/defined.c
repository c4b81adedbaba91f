/* store/query/defined.c - the builtins that are best said in q. */
#include "store/query/evaluate.h"

#define CONSTANT(NAME, TEXT)                                                   \
    {                                                                          \
        NAME, .rank = 1, .flags = NILADIC | SHADOWABLE, .source = "{" TEXT "}" \
    }

BUILTINS(defined_builtins) = {
    {"cross", .rank = 2,
     .source = "{if[99h=type x;:(key[x]cross key y)!value[x]cross value y];"
               "x:(),x;y:(),y;n:til count[x]*count y;x[n div count y],'y n mod count y}"},
    {"inv", .rank = 1,
     .source = "{n:count x;if[not all n=count each x;'length];"
               "n _'{[m;c]best:c+first idesc abs c _ m[;c];m[c,best]:m best,c;row:m[c]%m[c;c];"
               "@[m-m[;c]*\\:row;c;:;row]}/[x,'`float$til[n]=/:til n;til n]}"},
    {"lsq", .rank = 2, .source = "{across:flip y;(x mmu across)mmu inv y mmu across}"},
    {"mmu", .rank = 2, .source = "{$[0h=type x;.z.s[;y]each x;sum x*y]}"},
    {"rand", .rank = 1, .source = "{first 1?x}"},
    {"union", .rank = 2, .source = "{distinct x,y}"},
    {".Q.addmonths", .rank = 2, .source = "{start:`month$x;(`date$start+y)+x-`date$start}"},
    {".Q.dd", .rank = 2, .source = "{` sv x,`$string y}"},
    {".Q.fc", .rank = 2, .source = "{x y}"},
    {".Q.ff", .rank = 2, .source = "{x uj 0#y}"},
    {".Q.fmt", .rank = 3, .source = "{text:.Q.f[y;z];$[x<count text;x#\"*\";neg[x]$text]}"},
    {".Q.ft", .rank = 2, .source = "{keys[y]xkey x 0!y}"},
    {".Q.fu", .rank = 2, .source = "{$[0>type y;x y;x[few](few:distinct y)?y]}"},
    {".Q.gc", .rank = 1, .source = "{0}"}, /* Memory is freed as it goes. */
    {".Q.id", .rank = 1,
     .source = "{if[.Q.qt x;:(.z.s each cols x)xcol x];text:string[x]inter .Q.an;"
               "`$ $[first[text]in .Q.a,.Q.A;text;\"a\",text]}"},
    {".Q.qt", .rank = 1, .flags = TAKES_STORED,
     .source = "{$[99h=type x;98h=type key x;98h=type x]}"},
    {".Q.sbt", .rank = 1, .source = "{\"\"}"}, /* There are no backtraces. */
    {".Q.trp", .rank = 3, .source = "{@[x;y;z[;()]]}"},
    {".Q.ty", .rank = 1,
     .source = "{$[0h<>type x;.Q.t abs type x;1=count distinct type each x;upper .Q.t type first x;"
               "\" \"]}"},
    /* What the clients of a kdb+tick gateway call. A team's own definitions come first. */
    {"selectFunc", .rank = 4, .flags = SHADOWABLE,
     .source = "{[t;d1_;d2_;s_]select from t where date within(d1_;d2_),sym in s_}"},
    {"getTradeData", .rank = 3, .flags = SHADOWABLE, .source = "{selectFunc[`trade;x;y;z]}"},
    {".gw.latest", .rank = 2, .flags = SHADOWABLE,
     .source = "{[t;s_]row:select from t where date=0Nd;days:date;"
               "while[(count days)and not count row;d_:last days;days:-1_days;"
               "row:select[-1] from t where date=d_,sym=s_];row}"},
    {".gw.lastTrade", .rank = 1, .flags = SHADOWABLE,
     .source = "{raze .gw.latest[`trade]each(),x}"},
    {".gw.lastBBO", .rank = 1, .flags = SHADOWABLE, .source = "{raze .gw.latest[`bbo]each(),x}"},
    {".gw.tradeStats", .rank = 1, .flags = SHADOWABLE,
     .source = "{0!select n:count i,volume:sum size,vwap:size wavg price,open:first price,"
               "high:max price,low:min price,close:last price by sym from trade where sym in x}"},
    CONSTANT(".Q.A", "upper .Q.a"),
    CONSTANT(".Q.a", "\"abcdefghijklmnopqrstuvwxyz\""),
    CONSTANT(".Q.an", ".Q.a,.Q.A,\"_\",.Q.n"),
    CONSTANT(".Q.n", "\"0123456789\""),
    CONSTANT(".Q.t", "\" bg xhijefcspmdznuvts\""),
    CONSTANT("csv", "\",\""),
    {0},
};
