/ Indexing
l:10 20 30
(l 1;l[5];l -1) ==> 20 0N 0N
l(0 1;2) ==> (10 20;30)
l[] ==> l
l 1.5 ==> 'type
("ab";"cd")5 ==> ""
m:(1 2 3;4 5 6)
(m[1;2];m . 0 1) ==> 6 2
m[;0] ==> 1 4
m[1 0;0 2] ==> (4 6;1 3)
@[l;0 2;+;1 2] ==> 11 20 32
@[l;0 0;+;1] ==> 12 20 30
@[l;1;neg] ==> 10 -20 30
@[l;::;%;10] ==> 1 2 3f
.[m;1 1;:;0] ==> (1 2 3;4 0 6)
.[l;();,;1] ==> 10 20 30 1
@[`l;0;:;0];l ==> 0 20 30
/ Joining, taking and dropping
1,2 3 ==> 1 2 3
1,`a ==> (1;`a)
(),1 ==> enlist 1
(0#0),`a ==> enlist`a
type(0#0),() ==> 7h
raze(1 2;3;();4 5) ==> 1 2 3 4 5
raze`a`b!("xy";"z") ==> "xyz"
(2#1 2 3;-2#1 2 3;5#1 2;-5#1 2;3#7;2#0#0) ==> (1 2;2 3;1 2 1 2 1;2 1 2 1 2;7 7 7;0N 0N)
2#(1;`a;"b") ==> (1;`a)
type 0#`a ==> 11h
2 3#til 6 ==> (0 1 2;3 4 5)
0N 2#til 5 ==> (0 1;2 3;enlist 4)
3 0N#til 10 ==> (0 1 2;3 4 5;6 7 8 9)
2 2 2#"ab" ==> (("ab";"ab");("ab";"ab"))
(1_1 2 3;-1_1 2 3;9_1 2 3;1 2 3 _ 1) ==> (2 3;1 2;0#0;1 3)
1 3_til 5 ==> (1 2;3 4)
3 1_til 5 ==> 'domain
2 cut til 5 ==> (0 1;2 3;enlist 4)
(9 sublist 1 2;-1 sublist 1 2;1 5 sublist 1 2 3) ==> (1 2;enlist 2;2 3)
(first 0#0;last 1 2;first 5) ==> 0N 2 5
reverse(1;`a) ==> (`a;1)
(1 rotate 1 2 3;-1 rotate 1 2 3) ==> (2 3 1;3 1 2)
flip(1 2;`a`b;0) ==> ((1;`a;0);(2;`b;0))
til -1 ==> 'domain
/ Searching and sets
10 20 30?20 ==> 1
10 20 30?30 5 ==> 2 3
10 20?(10 20;20) ==> (0 1;1)
("ab";"cd")?"cd" ==> 1
("ab";"cd")?("cd";"x") ==> 1 2
(1;`a)?`a ==> 1
1 2 3 2 except 2 ==> 1 3
("ab";"cd")except enlist"ab" ==> enlist"cd"
1 2 3 inter 3 1 9 ==> 1 3
1 2 union 2 3 ==> 1 2 3
1 2 cross 3 4 ==> (1 3;1 4;2 3;2 4)
(1 2f;3 4f)mmu(1 0f;1 1f) ==> (3 2f;7 4f)
inv(0 2f;4 0f) ==> (0 .25;.5 0)
(enlist 3 5 7f)lsq(1 1 1f;1 2 3f) ==> enlist 1 2f
(1 2~1 2;1~1f;1f~1+1e-14;0n~0n) ==> 1011b
attr each(`s#1 2;`u#2 1;`p#2 2 1;`g#1 2;`#`s#1 2) ==> `s`u`p`g`
`s#2 1 ==> 's-fail
`u#1 1 ==> 'u-fail
`p#1 2 1 ==> 'u-fail
s:`s#1 2;s,:0;attr s ==> `
/ Random numbers
(count;{all x within 0 4};{count distinct x})@\:1000?5 ==> (1000;1b;5)
asc -5?5 ==> 0 1 2 3 4
count distinct -10?1000 ==> 10
-6?5 ==> 'length
type each(2?1f;2?`2;2?`a`b;2?0b;2?0Ng;2?10:00;rand 5) ==> 9 11 11 1 2 17 -7h
/ Functions go into lists, dictionaries and tables
(1 2;3)+(10;20 30) ==> (11 12;23 33)
1 2+1 2 3 ==> 'length
sum(1 2;3 4) ==> 4 6
max(1 5;3) ==> 3 5
sum(1;2.5) ==> 3.5
sums(1 2;3 4) ==> (1 2;4 6)
all(10b;11b) ==> 10b
sum([]a:1 2;b:3 4f) ==> `a`b!(3;7f)
neg([]a:1 2) ==> ([]a:-1 -2)
([]a:1 2;b:3 4)*10 100 ==> ([]a:10 200;b:30 400)
([k:1 2]v:1 2)+([k:2 3]v:10 20) ==> ([k:1 2 3]v:1 12 20)
fills([k:1 2]v:1 0N) ==> ([k:1 2]v:1 1)
0^([]a:1 0N) ==> ([]a:1 0)
/ Dictionaries
d:`a`b`c!1 2 3
(d`b;d`z) ==> 2 0N
d`c`a ==> 3 1
(key d;value d;count d;d?2) ==> (`a`b`c;1 2 3;3;`b)
`a`b!1 2 3 ==> 'length
d,`c`e!8 9 ==> `a`b`c`e!1 2 8 9
d+`c`e!10 20 ==> `a`b`c`e!1 2 13 20
d-`c`e!10 20 ==> `a`b`c`e!1 2 -7 -20
d=`a`e!1 2 ==> `a`b`c`e!1000b
(`c`a#d;-1#d) ==> (`c`a!3 1;(enlist`c)!enlist 3)
(`a`b _ d;d _`a;1_d) ==> ((enlist`c)!enlist 3;`b`c!2 3;`b`c!2 3)
(sum d;sums d) ==> (6;`a`b`c!1 3 6)
count each group`a`b`a ==> `a`b!2 1
(("ab";"cd")!1 2)"cd" ==> 2
@[d;`a`z;:;0] ==> `a`b`c`z!0 2 3 0
(`a`b!(1 2;3 4))[`b;0] ==> 3
(`a`b!(1 2;3 4))[;1] ==> `a`b!2 4
step:`s#10 20!`low`high
step 5 10 15 25 ==> ``low`low`high
`s#2 1!`a`b ==> 's-fail
/ Tables
t:([]s:`a`b`a;v:1 2 3)
t ==> flip`s`v!(`a`b`a;1 2 3)
([]a:1 2;b:0) ==> ([]a:1 2;b:0 0)
([]a:1;b:2) ==> 'rank enlist
([]a:1 2;b:1 2 3) ==> 'length
cols([]l;m:l) ==> `l`m
(t 1;t 9) ==> ([]s:`b`;v:2 0N)
(t`v;t[;`v];t[2 0;`v];t.v) ==> (1 2 3;1 2 3;3 1;1 2 3)
t`w ==> 'w
t,`s`v!(`c;4) ==> ([]s:`a`b`a`c;v:1 2 3 4)
(t,([]v:enlist 9;s:`z))`v ==> 1 2 3 9
t,([]s:enlist`a) ==> 'mismatch v
t,'([]w:4 5 6) ==> ([]s:`a`b`a;v:1 2 3;w:4 5 6)
t?(`a;3) ==> 2
t except 1#t ==> 1_t
(cols`s _ t;cols(enlist`s)#t) ==> (enlist`v;enlist`s)
cols each(`x xcol t;(enlist[`v]!enlist`w)xcol t;`v xcols t) ==> (`x`v;`s`w;`v`s)
meta([]a:1 2;b:("x";"yz");c:("ab";"c");d:`s#`x`y) ==> ([c:`a`b`c`d]t:"j Cs";f:````;a:````s)
([]a:1 2)cross([]b:`x`y) ==> ([]a:1 1 2 2;b:`x`y`x`y)
`s xgroup t ==> ([s:`a`b]v:(1 3;enlist 2))
ungroup`s xgroup t ==> ([]s:`a`a`b;v:1 3 2)
ungroup([]a:(1 2;enlist 3);b:(1 2;3 4)) ==> 'length
u:t;u[`w]:0;u[1;`v]:7;u[0]:`s`v`w!(`z;0;1);u ==> ([]s:`z`b`a;v:0 7 3;w:1 0 0)
k:([s:`a`b]v:1 2;w:3 4)
(k`b;k`z) ==> ([]v:2 0N;w:4 0N)
k[`b;`w] ==> 4
k([]s:`b`a) ==> ([]v:2 1;w:4 3)
([a:1 1;b:1 2]v:3 4)1 2 ==> (enlist`v)!enlist 4
([]s:enlist`b)#k ==> ([s:enlist`b]v:enlist 2;w:4)
(keys k;cols k;cols 0!k;keys 2!k;keys`v xkey k;keys()xkey k) ==> (enlist`s;`s`v`w;`s`v`w;`s`v;enlist`v;0#`)
k upsert(`b;8;9) ==> ([s:`a`b]v:1 8;w:3 9)
k upsert([s:`c`a]v:5 6) ==> ([s:`a`b`c]v:6 2 5;w:3 4 0N)
k[`c]:`v`w!5 6;k[`a;`v]:0;k ==> ([s:`a`b`c]v:0 2 5;w:3 4 6)
`k insert(`a;1;1) ==> 'insert
e:([]s:`symbol$();v:`long$();note:())
`e insert(`a;1;"one") ==> enlist 0
`e insert(`b`c;2 3;("two";"three")) ==> 1 2
before:e;`e upsert((`d;4;"four");(`e;5;"five")) ==> `e
e,:`s`v!(`f;6)
(count before;e`v;e`note) ==> (3;1 2 3 4 5 6;("one";"two";"three";"four";"five";""))
`e insert(`g;1.5;"") ==> 'type column v
`e insert(`g;1) ==> 'length
tables[] ==> `before`e`k`t`u
pivot([d:1 1 2;s:`y`x`y]v:1 2 3) ==> ([d:1 2]x:2 0N;y:1 3)
cols pivot([d:1 1;e:"NA"]v:1 2) ==> `d`A`N
count pivot 0#([d:1 1;e:"NA"]v:1 2) ==> 0
pivot([d:1 1;e:("ab";"cd")]v:1 2) ==> ([d:enlist 1]ab:1;cd:2)
pivot t ==> 'type two or more keys
/ Casts
(`int$1.6;"j"$-1.6;6h$1;`float$1;`boolean$2;`char$97) ==> (2i;-2;1i;1f;1b;"a")
`int`float$1 2 ==> (1i;2f)
type each(`long$();`$();"D"$()) ==> 7 11 14h
`year`mm`dd`hh`uu`ss$2024.03.09D10:20:30 ==> 2024 3 9 10 20 30i
(`week$2024.03.09;`month$2024.03.09;`date$2024.03m) ==> (2024.03.04;2024.03m;2024.03.01)
p:2024.03.09D10:20:30.5;(p.date;p.minute;p.time;p.hh) ==> (2024.03.09;10:20;10:20:30.500;10i)
`year$0Nd ==> 0Ni
`long$`a ==> 'type
("J"$("12";"x";"";"1.5");"F"$"1.5";"I"$"99999999999") ==> (12 0N 0N 0N;1.5;0Ni)
distinct"D"$("2024.03.09";"2024-03-09";"20240309";"03/09/2024";"9Mar2024";"240309") ==> enlist 2024.03.09
distinct"P"$("2024.03.09D10:00";"2024-03-09T10:00:00Z";"2024-03-09 10:00:00";"1709978400") ==> enlist 2024.03.09D10
"TUVN"$("102030456";"10:20:30";"10:20:30.9";"10:20") ==> (10:20:30.456;10:20;10:20:30;0D10:20)
"B"$(" Y";"no";"1") ==> 101b
string"G"$"0a369037-75d3-b24d-6721-5a1d44d4bed5" ==> "0a369037-75d3-b24d-6721-5a1d44d4bed5"
`$(" ab ";"c") ==> `ab`c
(4$"ab";-4$"ab";1$"ab") ==> ("ab  ";"  ab";enlist"a")
type each(.z.p;.z.P;.z.d;.z.t;.z.n;.z.z) ==> -12 -12 -14 -19 -16 -15h
p=gtime ltime p ==> 1b
/ Strings
string(12;`ab;1.5;2024.03.09;0N) ==> ("12";"ab";"1.5";"2024.03.09";"")
string([]a:10 20) ==> ([]a:("10";"20"))
(upper"aB";lower`Ab`C;trim" a b ";ltrim" a ";rtrim" a ") ==> ("AB";`ab`c;"a b";"a ";" a")
`apple`bob`abe like"a*e" ==> 101b
("ab";"cb";"b")like"[^c]?" ==> 100b
("a1";"a*";"ax")like"a[0-9*]" ==> 110b
"xaybzc"like"*a*b*c" ==> 1b
1 like"1" ==> 'type
"a"like"[a" ==> 'domain
"abcabcaaa"ss"a?" ==> 0 3 6
(ssr["a.b.c";".";"::"];ssr["abc";"b";upper];ssr["abc";"x";"y"]) ==> ("a::b::c";"aBc";"abc")
","vs"ab,,cd" ==> ("ab";"";"cd")
", "sv("ab";"cd") ==> "ab, cd"
(` vs`a.b;` sv`a`b;` vs"ab\r\ncd\n") ==> (`a`b;`a.b;("ab";"cd"))
(10 vs 1995;24 60 60 vs 3805;2 vs 0;10 vs 12 345) ==> (1 9 9 5;1 3 25;enlist 0;(0 3;1 4;2 5))
(10 sv 1 9 9 5;24 60 60 sv 1 3 25) ==> 1995 3805
(0x0 vs 258h;0x0 sv 0x0102;0b sv 0b vs 77i) ==> (0x0102;258h;77i)
md5"abc" ==> 0x900150983cd24fb0d6963f7d28e17f72
(.Q.f[2;3.14159];.Q.fmt[6;1;2.25e1];.Q.s1 1 2;-3!`a) ==> ("3.14";"  22.5";"1 2";"`a")
(.Q.dd[`a;1];.Q.id`$"1 a";.Q.fu[neg;1 1 2];.Q.addmonths[2024.01.15;2]) ==> (`a.1;`a1a;-1 -1 -2;2024.03.15)
(.Q.ty 1 2;.Q.ty("ab";"cd");.Q.qt k;.Q.qt d) ==> ("j";"C";1b;0b)
-9!-8!(t;d;"a") ==> (t;d;"a")
(-9!-8!{x+y}[1])2 ==> 3
(-9!-8!(+/))1 2 ==> 3
(-9!-8!xbar[5])7 ==> 5
.j.j`a`b!(1 2;"x\"") ==> "{\"a\":[1,2],\"b\":\"x\\\"\"}"
.j.k"[{\"a\":1,\"b\":true},{\"a\":null,\"b\":false}]" ==> ([]a:1 0n;b:10b)
.j.k"{" ==> 'json
/ In a general list, numbers of different types are different items.
((1;1f;1i)?1i;((1;1f;1b)!`a`b`c)1f) ==> (2;`b)
(9007199254740993;9007199254740992;.5)?9007199254740992 ==> 1
10 11 12.5 in(10;12.5) ==> 101b
/ Strings and symbols may be keys of one dictionary.
mixed:("ab";"cd")!1 2;mixed[`x]:3;mixed[`x]+:1;mixed ==> ("ab";"cd";`x)!1 2 4
(("ab";"cd")!1 2),`x`y!3 4 ==> ("ab";"cd";`x;`y)!1 2 3 4
(`x`y!3 4),("ab";"cd")!1 2 ==> (`x;`y;"ab";"cd")!3 4 1 2
/ Row by row, a variable's keyed table is changed where it lies, unless something else refers to it.
big:([a:til 99;s:99#`x`y]v:99#1.;n:99#("ab";"c",()));rs:flip(7*til[300]mod 40;300#`x`y`y;"f"$til 300;string til 300)
kt:big;{`kt upsert x;}each rs;(kt;count big;sum (value big)`v) ==> (big upsert/rs;99;99.)
kt:big;seen:{kt,:x;$[0=x[2]mod 50;kt;()]}each rs;seen 50*til 6 ==> (big upsert\rs)50*til 6
kt:big;seen:{`kt upsert x;(value kt)`v}each rs;seen ==> {(value x)`v}each big upsert\rs
kt:big;{`kt insert(x;`z;2.;"new");}each til 200;(count kt;kt(199;`z)) ==> (299;`v`n!(2.;"new"))
kt:big;{`kt insert(x;`z;2.;"new");}each til[20],3 ==> 'insert
kt:big;{`kt upsert([a:x,x;s:`z`z]v:1 2.);}each til 20;(count kt;exec distinct v from kt where s=`z) ==> (119;enlist 2.)
kt:([a:1 2]v:1 2.;w:`x`y);kt[2]:(5.;`z);kt[3]:enlist[`v]!enlist 7.;kt ==> ([a:1 2 3]v:1 5 7.;w:`x`z`)
/ An entry that is changed by its dotted name leaves a copy of the dictionary as it was.
kt:big;.held.d:`k`j!(1!flip`a`v!(til 99;99#1.);1);was:.held.d;{`kt upsert x;}each rs;`.held.d.k upsert(99;2.);count each(was`k;.held.d.k) ==> 99 100
.held.d:`k`t!(til 3;([]a:til 3));was:.held.d;.held.d.k[0]:5;`.held.d.t insert enlist 7;(was`k;count was`t;.held.d.k;count .held.d.t) ==> (0 1 2;3;5 1 2;4)
