/* store/query/defined.c - the builtins that are best said in q. */
#include "store/query/evaluate.h"

#define CONSTANT(NAME, TEXT)                                                   \
    {                                                                          \
        NAME, .rank = 1, .flags = NILADIC | SHADOWABLE, .source = "{" TEXT "}" \
    }

BUILTINS(defined_builtins) = {
    {"cross", .rank = 2,
     .flags = TAKES_STORED, /* So that a product too large is refused before a table is read. */
     .source = "{if[99h=type x;:(key[x]cross key y)!value[x]cross value y];n:til count[x]*count y;"
               "x:(),x;y:(),y;x[n div count y],'y n mod count y}"},
    {"fkeys", .rank = 1, .flags = TAKES_STORED, .source = "{(0#`)!0#`}"}, /* There are none. */
    {"inv", .rank = 1,
     .source = "{n:count x;if[not all n=count each x;'length];"
               "n _'{[m;c]best:c+first idesc abs c _ m[;c];m[c,best]:m best,c;row:m[c]%m[c;c];"
               "@[m-m[;c]*\\:row;c;:;row]}/[x,'`float$til[n]=/:til n;til n]}"},
    {"lsq", .rank = 2, .source = "{across:flip y;(x mmu across)mmu inv y mmu across}"},
    {"mmu", .rank = 2, .source = "{$[0h=type x;.z.s[;y]each x;sum x*y]}"},
    {"rand", .rank = 1, .source = "{first 1?x}"},
    {"union", .rank = 2, .source = "{distinct x,y}"},
    {"views", .rank = 1, .source = "{0#`}"}, /* There are none. */
    {"-27!", .rank = 1, .source = "{.Q.f[x 0]each x 1}"},
    {"-105!", .rank = 1, .source = "{.[x 0;x 1;x[2][;()]]}"},
    {".Q.V", .rank = 1, .source = "{flip 0!$[-11h=type x;get x;x]}"},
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
    CONSTANT(".Q.A", "upper .Q.a"),
    CONSTANT(".Q.a", "\"abcdefghijklmnopqrstuvwxyz\""),
    CONSTANT(".Q.an", ".Q.a,.Q.A,\"_\",.Q.n"),
    CONSTANT(".Q.n", "\"0123456789\""),
    CONSTANT(".Q.nA", ".Q.n,.Q.A"),
    CONSTANT(".z.K", "4f"), /* The version of q that the language follows. */
    CONSTANT(".Q.t", "\" bg xhijefcspmdznuvts\""),
    CONSTANT("csv", "\",\""),
    {0},
};
