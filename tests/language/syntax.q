/ Literals
type each(1b;0x01;1h;1i;1;1j;1e;1f;1.;.5;1e3;"a";`a) ==> -1 -4 -5 -6 -7 -7 -8 -9 -9 -9 -9 -10 -11h
type each(2024.01.02D1;2024.01m;2024.01.02;2024.01.02T10:00;0D1;10:00;10:00:00;10:00:00.1;10:00:00.000000001) ==> -12 -13 -14 -15 -16 -17 -18 -19 -16h
type each(0Ng;0Nh;0Ni;0N;0Ne;0n;0Nf;0Np;0Nm;0Nd;0Nz;0Nn;0Nu;0Nv;0Nt) ==> -2 -5 -6 -7 -8 -9 -9 -12 -13 -14 -15 -16 -17 -18 -19h
all null(0Ng;0Nh;0Ni;0N;0Ne;0n;0Np;0Nm;0Nd;0Nz;0Nn;0Nu;0Nv;0Nt;" ";`) ==> 1b
(0W-1;-0W+1) ==> 9223372036854775806 -9223372036854775806
`long$(2000.01.02;2001.01m;00:02;00:00:03;00:00:00.004;0D00:00:00.000000005;2000.01.01D00:00:01) ==> 1 12 2 3 4 5 1000000000
`long$0D8 1D -0D00:00:01 ==> 28800000000000 86400000000000 -1000000000
`long$1999.12.31 ==> -1
type 1 2 3.5 ==> 9h
null 1 0N 2.5 ==> 010b
null 2024.01.02 0Nd ==> 01b
`long$09:30 10:00:01 ==> 34200 36001
1e-2*1e+2 ==> 1f
`long$0x0aff ==> 10 255
`long$"a\n\t\"\\\101" ==> 97 10 9 34 92 65
count each("";0x;();`a`b;``) ==> 0 0 0 2 2
string`a.b_c`:d/e ==> ("a.b_c";":d/e")
2024.02.30 ==> 'parse valid
10:61 ==> 'parse valid
40000h ==> 'parse valid
9223372036854775808 ==> 'parse valid
102b ==> 'parse booleans
/ Minus, spaces and comments
a:5
(a-1;a - 1;a- 1;2*-1;(a)-1) ==> 4 4 4 -2 4
count 1 -1 ==> 2
neg -1 ==> 1
-1_1 2 3 ==> 1 2
1_-1_1 2 3 ==> enlist 2
5xbar 12 ==> 10
1+2 / 3 ==> 3
-a ==> 'parse neg negates
,a ==> 'parse enlist
(1+2 ==> 'parse expected )
1+2) ==> 'parse out of place
"abc ==> 'parse closing quote
/ Assignment
b+b:2 ==> 4
b+:1;b ==> 3
b:1 2 3;b[1]:9;b ==> 1 9 3
c:b;b[0]+:1;(b;c) ==> (2 9 3;1 9 3)
c:b;b,:4;b,:5 6;(b;c) ==> (2 9 3 4 5 6;2 9 3)
b,:1.5 ==> 'type
b[9]:1 ==> 'length
b[0]:`a ==> 'type
fresh,:1;fresh ==> enlist 1
total+:2;owed-:2;most|:2;(total;owed;most) ==> 2 -2 2
absent[0]:1 ==> 'absent
g:();g,:enlist"ab";g,:enlist"cd";g,:1;g ==> ("ab";"cd";1)
m:(1 2;3 4);m[1;0]:7;m[;1]*:10;m ==> (1 20;7 40)
m[0]:5;m[1]:6;m ==> 5 6
d:()!();d[`a]:1;d[`b]:2;d[`a]+:5;d[`c]+:1;d ==> `a`b`c!6 2 1
d.b ==> 2
d.e:4;d`e ==> 4
e:d;d[`a]:0;e`a ==> 6
count:1 ==> 'assign keyword
(1):2 ==> 'assign
pivot:3;pivot ==> 3
delete pivot,e from `. ==> `$"."
e ==> 'e
.ns.a:1;.ns.f:{x+.ns.a};.ns.f 2 ==> 3
key`.ns ==> `a`f
v:({v::0;x};1);v[0]@:5;v ==> 5 1
`v set 7;get`v ==> 7
/ Functions
{x+y}[1;2] ==> 3
{[a;b]a-b}[5;3] ==> 2
{z}[1;2;3] ==> 3
{[]42}[] ==> 42
{x;}1 ==> (::)
{x}[1;2] ==> 'rank
{a:x;a+:1;a}[1],a ==> 2 5
{a::x}9;a ==> 9
{if[x>0;:`up];`down}each 1 0 ==> `up`down
{1+$[x;:10;2]}each 10b ==> 10 3
{$[x<2;1;x*.z.s x-1]}10 ==> 3628800
{x-y}[10]3 ==> 7
{x-y}[;10]3 ==> -7
{x,y,z}[;2][1]3 ==> 1 2 3
(2*)4 ==> 8
+[1;2] ==> 3
(1;;3)2 ==> 1 2 3
(sum neg@)1 2 ==> -3
(1+2*)3 ==> 7
(first where::)001b ==> 2
'[neg;+][1;2] ==> -3
(')[neg;abs]3 ==> -3
(::)5 ==> 5
type each({x};neg;+;+[1];(neg abs@);+';+/;+\;+':;+/:;+\:) ==> 100 101 102 104 105 106 107 108 109 110 111h
string({x+1};+) ==> ("{x+1}";enlist"+")
{x+y}. 1 2 ==> 3
neg@1 ==> -1
f:{x+1};`f 1 ==> 2
{select from x where a=y}[([]a:1 2);2] ==> ([]a:enlist 2)
{exec z from x}([]z:1 2) ==> 1 2
{n:2;exec a from x where a=n}([]a:1 2) ==> enlist 2
/ Control
$[0b;1;2] ==> 2
$[0;1;0;2;3] ==> 3
$[1b;[a:1;a+1];'no] ==> 2
$[01b;1;2] ==> 'type item by item
?[101b;1 2 3;0] ==> 1 0 3
n:0;do[5;n+:2];n ==> 10
n:1;while[n<100;n*:2];n ==> 128
if[0b;'never] ==> (::)
'"oops" ==> 'oops
@[{'x};`bad;{x}] ==> "bad"
@[{x+`a};1;{x}] ==> "type"
@[{nope};1;{x}] ==> "nope"
.[+;(1;`a);0N] ==> 0N
.[+;1 2;0N] ==> 3
/ Iterators
count each("ab";"c";"") ==> 2 1 0
{x*2}each`a`b!1 2 ==> `a`b!2 4
{x`a}each([]a:1 2) ==> 1 2
{`a`b!x,2*x}each 1 2 ==> ([]a:1 2;b:2 4)
{$[x;`a;1]}each 101b ==> (`a;1;`a)
{x*x}peach til 5 ==> 0 1 4 9 16
{a::x}peach 1 2 ==> 'noupdate
{'`inner}peach 1 2 ==> 'inner
1 2,'3 4 ==> (1 3;2 4)
1 2,'3 4 5 ==> 'length
{x+y*z}'[1;2 3;4 5] ==> 9 16
1 2,\:0 ==> (1 0;2 0)
0,/:1 2 ==> (0 1;0 2)
1 2+/:\:10 20 ==> (11 21;12 22)
(+/)1 2 3 ==> 6
10+/1 2 3 ==> 16
(+\)1 2 3 ==> 1 3 6
(*/)0#0 ==> 1
(+/)1 0N 2 ==> 0N
((|\)1 3 2f;(&/)2 1 3) ==> (1 3 3f;1)
{x+y}/[7;()] ==> 7
(,\)1 2 ==> (enlist 1;1 2)
(,//)(1;(2;(3;4))) ==> 1 2 3 4
{x+y*z}\[1;1 2;3 4] ==> 4 12
(+)over 1 2 ==> 3
{y-x}scan 1 5 9 ==> 1 4 5
3(2*)\1 ==> 1 2 4 8
{x<20}(2*)/1 ==> 32
{x div 2}\[9] ==> 9 4 2 1 0
(neg\)1 ==> 1 -1
1(0.5)\2 2f ==> 2.5 3.25
(-':)5 7 10 ==> 5 2 3
1-':5 7 ==> 4 2
(<)prior 3 1 2 ==> 010b
{x,y}prior 1 2 ==> (1 0N;2 1)
0 1 0'["abc";"xyz"] ==> "ayc"
/ Code as data
value"1+2" ==> 3
value(+;1;2) ==> 3
value("{x*y}";2;3) ==> 6
value(`f;1) ==> 2
parse"a+`b" ==> (+;`a;enlist`b)
eval(+;1;(*;2;3)) ==> 7
eval parse"q:3;$[q>2;(q;`x);0]" ==> (3;`x)
t:([]s:`a`b`a;v:1 2 3;tm:10:00:10 10:00:20 10:01:00)
parse"select sum v by s from t where v>1" ==> (?;`t;enlist enlist(>;`v;1);(enlist`s)!enlist`s;(enlist`v)!enlist(sum;`v))
eval parse"select sum v by tm.minute from t where s in`a`b,v>0" ==> ([minute:10:00 10:01]v:3 3)
eval parse"exec sum v by s from t" ==> `a`b!4 2
eval parse"select[2;>v]v from t" ==> ([]v:3 2)
eval parse"delete tm,s from t" ==> ([]v:1 2 3)
eval parse"([k:1 2]v:3)" ==> 'rank
?[t;enlist(=;`s;enlist`a);0b;`w`v!(`v;(neg;`v))] ==> ([]w:1 3;v:-1 -3)
?[`t;();();`v] ==> 1 2 3
?[t;();`s;(max;`v)] ==> `a`b!3 2
?[t;();1b;(enlist`s)!enlist`s] ==> ([]s:`a`b)
?[t;();0b;();-1]`v ==> enlist 3
?[t;0 2;(sum;`v)] ==> 4
?[t;(>;`v;1);0b;()] ==> 'type enlist
![t;enlist(>;`v;1);0b;(enlist`v)!enlist 0]`v ==> 1 0 0
![t;enlist(>;`v;1);0b;`symbol$()]`v ==> enlist 1
/ Commands
\a ==> enlist`t
\t:2 ran:count t
ran ==> 3
\t 1000 ==> 'nyi timers
system"d .inner";
level:1;up:{level+x}
\d .
(.inner.level;(-9!-8!.inner.up)1) ==> 1 2
/ Phrases
select distinct s from t ==> ([]s:`a`b)
exec v by 0b from t ==> ([]v:1 2 3)
exec distinct s from t ==> `a`b
exec v from select from (select from t where v>1) where v<3 ==> enlist 2
exec v where v>1 by s from t ==> `a`b!(enlist 3;enlist 2)
exec v from t,t where s=`b ==> 2 2
exec (v,'0) from t ==> (1 0;2 0;3 0)
update v:0 from`t ==> `t
t`v ==> 0 0 0
delete from`t where s=`a;count t ==> 1
select from t where ==> 'parse expected an expression
select v from t by s ==> 'parse by comes before from
select * from t ==> 'parse every column
select v t ==> 'parse expected from
delete v from t where v=1 ==> 'parse
/ Mistakes, and what is left out
price:1;prise ==> 'prise did you mean price?
select sise from([]size:1 2) ==> 'sise did you mean size?
select vol from([]volume:1 2) ==> 'vol did you mean volume?
loop:`loop;loop 1 ==> 'type
`a xasc`loop ==> 'type not a table
cout 1 2 ==> 'cout did you mean count?
system"ls" ==> 'nyi shell
hopen 5000 ==> 'nyi network
read0`:notes.txt ==> 'nyi files
get`:t ==> 'nyi file
`:t set 1 ==> 'nyi file
`:t upsert t ==> 'nyi file
key`:. ==> 'nyi file
`:localhost:1 "1" ==> 'nyi host
("J";",")0:`:t.csv ==> 'nyi files
`lib 2:(`f;1) ==> 'nyi foreign code
-11!`:log ==> 'nyi -11!
-1"text" ==> 'nyi console
value"\\l x.q" ==> 'nyi \l
value"k)1" ==> 'nyi k)
.Q.nothing 1 ==> 'nyi .Q.nothing
.z.ts:{} ==> 'nyi timers
follower::price+1 ==> 'nyi views
fixed::1
`venue$`a ==> 'nyi enumerations
{$[x;1+.z.s x-1;0]}1990 ==> 1990
{select from t where .z.s v}1 ==> 'stack
{.z.s peach 2#x}1 ==> 'stack
{.z.s x}1 ==> 'stack
1000 enlist/1 ==> 'limit nest
value(1000#"("),"1",1000#")" ==> 'limit nest
value 2001#"1+" ==> 'limit nest
til 0W ==> 'wsfull
1000000000#1 ==> 'wsfull memory limit
40{(x;x)}/1 2 ==> 'wsfull
