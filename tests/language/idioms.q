/ Queries as kdb+tick's users write them.
t:([]time:0D09:30:00 0D09:30:20 0D09:31:10 0D09:31:40 0D09:36:00 0D09:36:30;sym:`a`b`a`a`b`c;price:10 20 11 12 19 5f;size:100 200 300 100 400 50;ex:"NNTTNT";cond:("";"F";"FI";enlist"T";"";"OX"))
q:([]time:0D09:29:59 0D09:30:10 0D09:31:00 0D09:35:00;sym:`a`b`a`b;bid:9.9 19.9 10.9 18.9;ask:10.1 20.1 11.1 19.1)
ref:([sym:`a`b]sector:`tech`bank;lot:100 10)
/ Bars
exec c from select o:first price,c:last price by sym,5 xbar time.minute from t ==> 12 20 19 5f
exec time from select last price by 0D00:05 xbar time from t ==> 0D09:30 0D09:35
exec second from select sum size by 30 xbar time.second from t ==> 09:30:00 09:31:00 09:31:30 09:36:00 09:36:30
exec hh from select count i by time.hh from t ==> enlist 9i
exec n from select n:count i by 5 xbar`minute$time from t ==> 4 2
exec size from select sum size by 5 xbar price from t ==> 50 500 400 200
exec t from select t:time where price=max price by sym from t ==> enlist each 0D09:31:40 0D09:30:20 0D09:36:30
exec t from select t:time price?max price by sym from t ==> 0D09:31:40 0D09:30:20 0D09:36:30
exec twap from select twap:(next[time]-time)wavg price by sym from t where sym=`a ==> enlist 10.3
exec w from select w:(1_deltas time,0D09:32:40)wavg price from t where sym=`a ==> enlist 10.9375
exec p from fills([]minute:09:30+til 3)lj select p:last price by time.minute from t where sym=`a ==> 10 12 12f
exec p from(([]sym:`a`b)cross([]minute:09:30 09:31))#select p:last price by sym,time.minute from t ==> 10 12 20 0n
exec n from select n:count i by b:0 100 300 bin size from t ==> 1 3 2
exec n from select n:count i by 2 xrank price from t ==> 3 3
exec size from select sum size by big:size>150 from t ==> 250 900
exec size from select sum size by s:ref[([]sym);`sector]from t ==> 50 600 500
exec size from select sum size by(ref([]sym))`sector from t ==> 50 600 500
exec sum size by sym from t ==> `a`b`c!500 600 50
exec price by sym from t ==> `a`b`c!(10 11 12f;20 19f;enlist 5f)
exec(min price;max price)by sym from t where sym=`a ==> (enlist`a)!enlist 10 12f
exec lo:min price,hi:max price from t ==> `lo`hi!5 20f
exec sym!price from select last price by sym from t ==> `a`b`c!12 19 5f
exec count i by sym,ex from t where sym=`a ==> ([]sym:`a`a;ex:"NT")!1 2
exec first i by sym from t ==> `a`b`c!0 1 5
exec count distinct sym from t ==> 3
exec p from select p:-2#price by sym from t where sym<>`c ==> (11 12f;20 19f)
exec price from ungroup select 2 sublist desc price by sym from t ==> 12 11 20 19 5f
exec pct from update pct:100*size%sum size by sym from t where sym=`a ==> 20 0n 60 20 0n 0n
exec v from update v:(sums price*size)%sums size by sym from t ==> (10;20;10.75;11;11600%600;5)*1f
exec r from update r:-1+price%prev price by sym from t where sym=`b ==> 0n 0n 0n 0n -.05 0n
exec d from update d:signum deltas[first price;price]by sym from t ==> 0 0 1 1 -1 0i
exec d from update d:0^fills?[0=d;0N;d]from update d:`long$signum 0^price-prev price by sym from t ==> 0 0 1 1 -1 -1
exec max maxs[price]-price from t ==> 15f
exec g from update g:sums differ sym from t ==> 1 2 3 3 4 5i
exec s from update s:?[price>11;`hi;`lo]from t ==> `lo`hi`lo`hi`hi`lo
exec s from update s:`lo`hi price>11 from t ==> `lo`hi`lo`hi`hi`lo
exec s from update s:{$[x>11;`hi;`lo]}each price from t ==> `lo`hi`lo`hi`hi`lo
exec s from update s:{x*y}'[price;size]from t where i<2 ==> 1000 4000 0n 0n 0n 0n
exec s from update s:count[i]#enlist"ab"from 2#t ==> ("ab";"ab")
exec k from update k:` sv'sym,'`$'ex from 2#t ==> `a.N`b.N
exec k from update k:`$(string[sym],'".",'ex)from 2#t ==> `a.N`b.N
exec k from update k:.Q.dd'[sym;`$'ex]from 2#t ==> `a.N`b.N
exec n from update n:til count i by sym from t ==> 0 0 1 2 1 0
exec n from update n:rank neg price by sym from t ==> 2 0 1 0 1 0
exec size from update size:0 from t where sym=`a ==> 0 200 0 0 400 50
exec size from update"f"$size from 1#t ==> enlist 100f
cols delete ex,cond from t ==> `time`sym`price`size
count delete from t where size<150 ==> 3
/ Filters
exec i from t where size>(avg;size)fby sym ==> 2 4
exec i from t where i=(last;i)fby sym ==> 3 4 5
exec i from t where price=(max;price)fby([]sym;ex) ==> 0 1 3 5
exec i from t where({x[`price]>x[`size]wavg x`price};([]price;size))fby sym ==> 1 3
exec i from t where 2>(rank;neg size)fby sym ==> 0 1 2 4 5
exec i from t where(differ;ex)fby sym ==> 0 1 2 5
exec i from t where 1<(count;i)fby sym ==> til 5
exec i from t where({x in -1#x};i)fby sym ==> 3 4 5
exec i from t where([]sym;ex)in([]sym:`a`b;ex:"TN") ==> 1 2 3 4
exec i from t where(sym,'ex)in((`a;"T");(`c;"T")) ==> 2 3 5
exec i from t where([]sym)in key ref ==> til 5
exec i from t where sym in exec sym from ref where lot>50 ==> 0 2 3
exec i from t where not sym in`a`b ==> enlist 5
exec i from t where sym like"[ab]" ==> til 5
exec i from t where cond like"*I*" ==> enlist 2
exec i from t where cond~\:"FI" ==> enlist 2
exec i from t where cond in("FI";"OX") ==> 2 5
exec i from t where"F"in/:cond ==> 1 2
exec i from t where any each cond in\:"IX" ==> 2 5
exec i from t where any cond like/:("F*";"O*") ==> 1 2 5
exec i from t where 0=count each cond ==> 0 4
exec i from t where ex in"T" ==> 2 3 5
exec i from t where time within 09:30 09:31 ==> 0 1
exec i from t where time.minute within 09:30 09:31 ==> til 4
exec i from t where time within(09:30:00.000;09:31:10.000) ==> 0 1 2
exec i from t where any time within/:(0D09:30 0D09:30:10;0D09:36 0D09:37) ==> 0 4 5
exec i from t where(price>15)or size<100 ==> 1 4 5
exec i from t where all(price>10;size>100) ==> 1 2 4
exec i from t where price within(size%20;size%10) ==> 0 1 5
exec i from t where 0=i mod 2 ==> 0 2 4
exec sym from select[2;>price]from t ==> `b`b
exec sym from select[<size]from t ==> `c`a`a`b`a`b
exec sym from 2#`size xdesc select sum size by sym from t ==> `b`a
select distinct sym,ex from t where sym=`a ==> ([]sym:`a`a;ex:"NT")
/ Functional forms
?[t;enlist(=;`sym;enlist`a);0b;(enlist`p)!enlist(max;`price)] ==> ([]p:enlist 12f)
?[t;((in;`sym;enlist`a`b);(within;`size;100 200));();`i] ==> 0 1 3
?[t;();{x!x}enlist`sym;`o`c!((first;`price);(last;`price))] ==> select o:first price,c:last price by sym from t
?[t;();(enlist`m)!enlist(xbar;5;`time.minute);(enlist`n)!enlist(count;`i)] ==> ([m:09:30 09:35]n:4 2)
?[t;();(enlist`m)!enlist(xbar;5;($;enlist`minute;`time));(enlist`n)!enlist(count;`i)] ==> ([m:09:30 09:35]n:4 2)
?[t;();`sym;(sum;`size)] ==> `a`b`c!500 600 50
?[t;();();`sym`size!`sym`size] ==> `sym`size#flip t
?[t;();();()] ==> last t
?[t;();1b;(enlist`sym)!enlist`sym] ==> ([]sym:`a`b`c)
?[t;();0b;();-2] ==> -2#t
?[t;();0b;();2;(idesc;`price)] ==> t 1 4
?[t;enlist(like;`cond;"F*");();`i] ==> 1 2
?[t;enlist(=;`price;(fby;(enlist;max;`price);`sym));();`i] ==> 1 3 5
?[t;enlist(not;(null;`price));();(count;`i)] ==> 6
?[t;enlist((';~:;<);`size;300);();`i] ==> 2 4
?[t;enlist((\:;~);`cond;"FI");();`i] ==> enlist 2
?[t;enlist(~\:;`cond;"FI");();`i] ==> enlist 2
?[t;();();(#:;`i)] ==> 6
?[t;();();(*:;`price)] ==> 10f
?[t;();();(?:;`sym)] ==> `a`b`c
?[t;enlist(~:;(^:;`price));();(#:;`i)] ==> 6
?[t;();();(each;count;`cond)] ==> 0 1 2 1 0 2
?[t;();();((';count);`cond)] ==> 0 1 2 1 0 2
?[t;enlist parse"size>250";();`i] ==> 2 4
?[t;();0b;c!sum,/:c:`price`size] ==> ([]price:enlist 77f;size:1150)
?[t;();();(wavg;(enlist;1;3);(enlist;(min;`price);(max;`price)))] ==> 16.25
![t;();0b;(enlist`v)!enlist(*;`price;`size)]`v ==> t[`price]*t`size
![t;();(enlist`sym)!enlist`sym;(enlist`v)!enlist(sums;`size)]`v ==> 100 200 400 500 600 50
![t;();0b;(enlist`v)!enlist enlist`x]`v ==> 6#`x
cols![t;();0b;`ex`cond] ==> `time`sym`price`size
count![t;enlist(>;`size;150);0b;`symbol$()] ==> 3
count![t;enlist(>;`size;150);0b;`$()] ==> 3
eval parse"select sum size by sym from t where price>5" ==> ([sym:`a`b]size:500 600)
value@[parse"select from t where size>300";2;eval] ==> t enlist 4
eval@[parse"select from x";1;:;`q] ==> q
reval parse"count t" ==> 6
reval(value;"1+1") ==> 2
value(`count;1 2) ==> 2
value("{x+y}";1;2) ==> 3
(value{[a;b]c:a+b;c*k})1 2 ==> (`a`b;enlist`c)
last value{x+1} ==> "{x+1}"
exec sym from update value sym from t ==> t`sym
value`ref`a ==> ref`a
value`.desk.nope`a ==> '.desk.nope
m:0;exec i from t where 0<m:avg price,price>m ==> 1 4
exec i from t where sym in`sym$`b`c ==> 1 4 5
/ Joins
exec bid from aj[`sym`time;t;q] ==> 9.9 19.9 10.9 10.9 18.9 0n
exec bid from aj[`sym`time;t;update`g#sym from q] ==> 9.9 19.9 10.9 10.9 18.9 0n
exec bid from aj[`time;t;delete sym from q] ==> 9.9 19.9 10.9 10.9 18.9 18.9
exec bid from aj[`sym`time;t;`sym`time xkey q] ==> 9.9 19.9 10.9 10.9 18.9 0n
exec bid from aj[`sym`time;update neg time from t;`time xasc update neg time from q] ==> 10.9 18.9 0n 0n 0n 0n
q asof`sym`time!(`a;0D09:30) ==> `bid`ask!9.9 10.1
exec bid from q asof([]sym:`a`b;time:0D09:40) ==> 10.9 18.9
exec ask from wj[-0D00:01 0D00:00+\:t`time;`sym`time;t;(q;(max;`ask);(min;`bid))] ==> 10.1 20.1 11.1 11.1 19.1 -0w
exec bid from wj1[-0D00:00:15 0D00:00+\:t`time;`sym`time;t;(q;(::;`bid))] ==> (enlist 9.9;enlist 19.9;enlist 10.9;0#0.;0#0.;0#0.)
exec size from wj1[(0D;0D00:01)+\:q`time;`sym`time;q;(t;(sum;`size))] ==> 100 200 400 400
exec price from wj1[(0D;0D00:01)+\:q`time;`sym`time;q;(t;(wavg;`size;`price))] ==> 10 20 11.25 19
exec lot from t lj ref ==> 100 10 100 100 10 0N
exec lot from t ij ref ==> 100 10 100 100 10
exec lot from t lj`sym xkey 0!ref ==> 100 10 100 100 10 0N
exec lot from t lj 1!select sym,lot from ref ==> 100 10 100 100 10 0N
exec size from t pj([sym:`a`c]size:1 2) ==> 101 200 301 101 400 52
count ej[`sym;t;q] ==> 10
cols(uj/)(t;q;0!ref) ==> `time`sym`price`size`ex`cond`bid`ask`sector`lot
cols(lj/)(t;ref;select last bid by sym from q) ==> `time`sym`price`size`ex`cond`sector`lot`bid
(select sum size by sym from t)+([sym:`a`z]size:1 2) ==> ([sym:`a`b`c`z]size:501 600 50 2)
(select sum size by sym from t),'select n:count i by sym from t ==> select sum size,n:count i by sym from t
ref^([sym:`a`z]lot:0N 5) ==> ([sym:`a`b`z]sector:`tech`bank`;lot:100 10 5)
ref upsert(`c;`oil;1) ==> ([sym:`a`b`c]sector:`tech`bank`oil;lot:100 10 1)
(ref`a;ref[`b;`lot];ref[`a]`lot) ==> (`sector`lot!(`tech;100);10;100)
ref[;`lot] ==> ([]sym:`a`b)!100 10
ref?`sector`lot!(`bank;10) ==> (enlist`sym)!enlist`b
(exec sym!lot from ref)t`sym ==> 100 10 100 100 10 0N
raze{select from t where sym=x}each`c`b ==> t 5 1 4
(t except 2#t;t inter 2#t) ==> (2_t;2#t)
/ Pivots
P:asc exec distinct sym from t;
exec P#(sym!size)by ex:ex from t ==> ([ex:"NT"]a:100 300;b:200 0N;c:0N 50)
exec P#sym!size by ex from t ==> "NT"!([]a:100 300;b:200 0N;c:0N 50)
0^exec P#(sym!size)by ex:ex from select sum size by ex,sym from t ==> ([ex:"NT"]a:100 400;b:600 0;c:0 50)
()xkey exec P#(sym!price)by m:time.minute from t where i<2 ==> ([]m:enlist 09:30;a:10f;b:20f;c:0n)
?[t;();(enlist`ex)!enlist`ex;(#;`P;(!;`sym;`size))] ==> ([ex:"NT"]a:100 300;b:200 0N;c:0N 50)
ungroup{`k`v!(key x;value x)}each([]a:1 2;b:3 4) ==> ([]k:`a`b`a`b;v:1 3 2 4)
{x cor/:\:x}`a`b!(1 2 3f;3 2 1f) ==> `a`b!(`a`b!1 -1f;`a`b!-1 1f)
(`sym xgroup 3#`sym`size#t)[`a;`size] ==> 100 300
t group t`sym ==> `a`b`c!(t 0 2 3;t 1 4;t enlist 5)
count each group t`sym ==> `a`b`c!3 2 1
desc count each group t`ex ==> "NT"!3 3
sum each t[`size]group t`sym ==> `a`b`c!500 600 50
/ Tables
sum`price`size#t ==> `price`size!(77f;1150)
avg each flip`price`size#2#t ==> `price`size!15 150f
exec c from meta t where t in"fj" ==> `price`size
exec c!t from meta q ==> `time`sym`bid`ask!"nsff"
(meta t)[`sym;`t] ==> "s"
cols(`price`size!`p`s)xcol t ==> `time`sym`p`s`ex`cond
cols`size`sym xcols t ==> `size`sym`time`price`ex`cond
@[t;`price`size;neg][0;`price`size] ==> (-10f;-100)
@[t;`sym;`g#] ==> t
attr exec time from`time xasc t ==> `s
attr asc 3 1 2 ==> `s
{x`size}each t ==> t`size
t[0;`sym] ==> `a
t[;`sym] ==> t`sym
flip`a`b!flip(1 2;3 4) ==> ([]a:1 3;b:2 4)
flip`a`b!"SJ"$\:() ==> ([]a:`symbol$();b:`long$())
flip`a`b!"sj"$\:() ==> ([]a:`symbol$();b:`long$())
(0#t)upsert t 0 ==> 1#t
3 cut t ==> (3#t;3_t)
(prev t)[1] ==> t 0
deltas`price`size#2#t ==> ([]price:10 10f;size:100 100)
0^([]a:1 0N;b:0n 2) ==> ([]a:1 0;b:0 2f)
1_cols t ==> `sym`price`size`ex`cond
select from t where i=0N ==> 0#t
type each flip 0#q ==> `time`sym`bid`ask!16 11 9 9h
string([]a:1 2) ==> ([]a:(enlist"1";enlist"2"))
u:t;`price xasc`u;u[0;`sym] ==> `c
u:t;update size*2 from`u where sym=`c;last u`size ==> 100
u:0#q;`u insert(0D;`z;1.;2.);`u upsert(0D;`y;1.;2.);u`sym ==> `z`y
u:ref;u[`z]:(`oil;3);u[`a;`lot]:7;exec lot from u ==> 7 10 3
u:t;u[`n]:til 6;u[2;`n]:9;u`n ==> 0 1 9 3 4 5
fkeys t ==> (0#`)!0#`
.Q.V q ==> flip q
.Q.qp t ==> 0
.Q.ind[t;1 2] ==> t 1 2
.j.k .j.j 1#`sym`size#t ==> ([]sym:enlist enlist"a";size:100f)
/ Moving and running
3 mavg 1 2 0N 4 5 ==> 1 1.5 1.5 3 4.5
3 msum 1 2 0N 4 ==> 1 3 3 6
2 mmax 3 1 2 0 ==> 3 3 2 2
2 mdev 1 3 3f ==> 0 1 0f
3 mcount 1 0N 2 3 ==> 1 1 2 2i
.5 ema 2 4 8f ==> 2 3 5.5
ema[.5]2 4 8 ==> 2 3 5.5
{first[y](1-x)\x*y}[.5;2 4 8f] ==> 2 3 5.5
{y+x*.5}\[2 4 8f] ==> 2 5 10.5
(sums 1 0N 2;prds 2 0N 3;maxs 0N 1 0;mins 0N 1 0) ==> (1 1 3;2 2 6;-0W 1 1;0W 1 0)
avgs 2 0N 4 ==> 2 2 3f
ratios 2 4 2 ==> 2 2 .5
1_log ratios 1 1f ==> enlist 0f
(-2 xprev 1 2 3;next`a`b) ==> (3 0N 0N;`b`)
reverse fills reverse 0N 1 0N 2 ==> 1 1 2 2
deltas 0D09:30 0D09:31 ==> 0D09:30 0D00:01
1_deltas 2026.01.01 2026.01.03 ==> enlist 2i
1_deltas 2026.01.01D0 2026.01.01D01 ==> enlist 0D01
(-':)1 3 6 ==> 1 2 3
0-':1 3 6 ==> 1 2 3
(-)prior 1 3 6 ==> 1 2 3
{(x+1)*y}\[0;1 1 0 1] ==> 1 2 0 1
{1_x,y}\[2#0;1 2 3] ==> (0 1;1 2;2 3)
{x til[y]+/:til 1+count[x]-y}[1 2 3;2] ==> (1 2;2 3)
flip(til 2)xprev\:1 2 3 ==> (1 0N;2 1;3 2)
{$[y>x;y;x]}over 1 3 2 ==> 3
5{x,sum -2#x}/1 1 ==> 1 1 2 3 5 8 13
{x<100}{x*2}/1 ==> 128
(raze/)(1;(2;3 4)) ==> 1 2 3 4
(+/)each(1 2;3 4) ==> 3 7
1 2+/:10 20 ==> (11 12;21 22)
count''[(("ab";"c");enlist"def")] ==> (2 1;enlist 3)
{x*x}peach 1 2 3 ==> 1 4 9
(+).'(1 2;3 4) ==> 3 7
(min;max)@\:1 2 3 ==> 1 3
`lo`hi!(min;max)@\:1 2 3 ==> `lo`hi!1 3
(`lo`hi!(min;max))@\:1 2 3 ==> `lo`hi!1 3
.Q.fu[{x*2};1 1 2] ==> 2 2 4
.Q.fc[{x*2};1 2] ==> 2 4
{asc[x]floor y*count x}[5 1 3 2;.5] ==> 3
(med 1 2 3 4;var 1 3;sdev 1 3f;1 2 3 cov 2 4 6) ==> (2.5;1f;sqrt 2;4%3)
1 2 wsum 3 4 ==> 11f
max(1 5;4 2) ==> 4 5
avg(1 2;3 4) ==> 2 3f
sum`a`b!1 2 ==> 3
first(enlist 2 4 6f)lsq(1 1 1f;1 2 3f) ==> 0 2f
/ Times
2026.07.13+0D09:30 ==> 2026.07.13D09:30
2026.07.13+09:30 ==> 2026.07.13D09:30
2026.07.13+09:30:00.000 ==> 2026.07.13D09:30
2026.07.13D10-2026.07.13D09 ==> 0D01
2026.07.13-2026.07.01 ==> 12i
2026.07.13 mod 7 ==> 2i
{x where 1<x mod 7}2026.07.10+til 4 ==> 2026.07.10 2026.07.13
`week$2026.07.15 ==> 2026.07.13
`date$1+`month$2026.07.15 ==> 2026.08.01
-1+"d"$1+"m"$2026.02.03 ==> 2026.02.28
3 xbar 2026.08m ==> 2026.07m
`year`mm`dd$2026.07.13 ==> 2026 7 13i
`hh`uu`ss$09:30:15 ==> 9 30 15i
`date`time$2026.07.13D09:30:00.1239 ==> (2026.07.13;09:30:00.123)
"n"$2026.07.13D09:30 ==> 0D09:30
`timestamp$2026.07.13 ==> 2026.07.13D0
`long$0D00:00:01 ==> 1000000000
0D00:01:30%0D00:01 ==> 1.5
0D00:01*1.5 ==> 9e10
`timespan$1e9 ==> 0D00:00:01
1000000 xbar 0D00:00:00.0015 ==> 0D00:00:00.001
60000 xbar 09:30:15.000 ==> 09:30:00.000
00:05 xbar 09:32:15.000 ==> 09:30:00.000
00:05:00 xbar 0D09:32 ==> 0D09:30
1D xbar 2026.07.13D09:30 ==> 2026.07.13D0
2026.07.13D09:30+00:01 ==> 2026.07.13D09:31
2026.07.13D09:30-1D ==> 2026.07.12D09:30
09:30+5 ==> 09:35
09:30:00-09:00 ==> 00:30:00
1970.01.01D+1000000*1500000000000 ==> 2017.07.14D02:40
"P"$"1500000000" ==> 2017.07.14D02:40
("j"$2017.07.14D02:40-1970.01.01D0)div 1000000000 ==> 1500000000
"D"$("2026.07.13";"2026-07-13";"20260713";"07/13/2026";"13Jul2026";"x") ==> (5#2026.07.13),0Nd
"P"$("2026-07-13T09:30:00";"2026.07.13D09:30";"2026-07-13 09:30:00.000";"2026-07-13T09:30:00Z") ==> 4#2026.07.13D09:30
"T"$("09:30:00.5";"093000500";"09:30") ==> 09:30:00.500 09:30:00.500 09:30:00.000
"N"$"09:30:00.000000001" ==> 0D09:30:00.000000001
("U"$"09:30";"V"$"09:30:01";"M"$"2026.07") ==> (09:30;09:30:01;2026.07m)
"DTSF"$("2026.07.13";"09:30";"ab";"1.5") ==> (2026.07.13;09:30:00.000;`ab;1.5)
2026.07.13D12 within 2026.07.13 2026.07.14 ==> 1b
2026.07.13D09:30:30 within 09:30 09:31 ==> 1b
.Q.addmonths[2026.01.15;1] ==> 2026.02.15
(min;max)@\:2026.07.13 2026.07.01 ==> 2026.07.01 2026.07.13
"n"$avg 0D01 0D03 ==> 0D02
sum 0D01 0D03 ==> 0D04
d:2026.07.13D09:30;(d.date;d.minute;d.year) ==> (2026.07.13;09:30;2026i)
type each(.z.d;.z.t;.z.p;.z.n;.z.z) ==> -14 -19 -12 -16 -15h
2026.07.13T09:30:00.000+1 ==> 2026.07.14T09:30:00.000
09:30t ==> 09:30:00.000
12t ==> 12:00:00.000
1D12 ==> 1D12:00:00
/ Nulls and infinities
(0N+1;0n*2;0Nd+1;0W+0;neg 0W) ==> (0N;0n;0Nd;0W;-0W)
(1%0;-1%0;0%0) ==> 0w -0w 0n
(0N&1;0N|1;0n|1.) ==> (0N;1;1.)
null(`;" ";0Np;0Ng;0b) ==> 11110b
null("";"a") ==> (`boolean$();0b)
(`x^`a`;"_"^"a b";0^0N 1h) ==> (`a`x;"a_b";0 1)
1 2^0N 5 ==> 1 5
(`long$0n;`int$0W;`float$0N;`long$0w;`date$0Np) ==> (0N;0Wi;0n;0W;0Nd)
(`long$1.5 2.5 -1.5;floor -1.5;ceiling 0n) ==> (2 3 -2;-2;0N)
(sum 0#0;prd 0#0;max 0#0.;min 0#0Nd;first 0#`;avg 0#0) ==> (0;1;-0w;0Wd;`;0n)
(count();first();raze()) ==> (0;();())
(all 0#0b;any 0#0b) ==> 10b
0N 1 in 0N 2 ==> 10b
1 2 3 except 0N ==> 1 2 3
(5 div 0;5 mod 0;5.5 mod 2;7 div 2.) ==> (0W;0N;1.5;3)
.01*floor .5+100*1.236 ==> 1.24
.05 xbar 1.27 ==> 1.25
/ Strings
string(1.5;1e10;1%3;100f;1b;0x0a;0N;`a) ==> ("1.5";"1e+10";"0.3333333";"100";enlist"1";"0a";"";enlist"a")
string 2026.07.13D09:30 ==> "2026.07.13D09:30:00.000000000"
ssr[string 2026.07.13;".";""] ==> "20260713"
string[2026.07.13]except"." ==> "20260713"
ssr/["a-b_c";("-";"_");("+";"=")] ==> "a+b=c"
","vs"a,,bc" ==> (enlist"a";"";"bc")
`$","vs"IBM,F" ==> `IBM`F
", "sv string`a`b ==> "a, b"
first each` vs'`a.N`b.O ==> `a`b
` sv`a`b ==> `a.b
(-5$"ab";4$"ab";"0"^-3$"7") ==> ("   ab";"ab  ";"007")
-2#"0",string 7 ==> "07"
(upper`ab;lower"AB";trim" a ") ==> (`AB;"ab";enlist"a")
"abcabc"ss"bc" ==> 1 4
"abc"?"cz" ==> 2 3
`abc like"a?c" ==> 1b
"J"$("12";"";"1.5";" 7 ") ==> 12 0N 0N 7
"F"$("1e3";"-.5";"abc") ==> 1000 -.5 0n
"B"$("1";"0";"true";"Y") ==> 1011b
(`int$"a";`char$65 66;"x"$"a") ==> (97i;"AB";0x61)
`$string 1 2 ==> `1`2
`$"a b" ==> `$"a b"
`symbol$`a ==> `a
"S"$"ab" ==> `ab
.Q.f[2;1.005 2 3 1] ==> 'type
(.Q.f[2;3.14159];.Q.fmt[6;2;3.14159]) ==> ("3.14";"  3.14")
-27!(2i;1.5 2.25) ==> ("1.50";"2.25")
.Q.s1(1 2;`a;"b") ==> "(1 2;`a;\"b\")"
(10 vs 123;2 sv 1 0 1;24 60 60 sv 1 1 1) ==> (1 2 3;5;3661)
.Q.id`$"a b" ==> `ab
.Q.nA ==> "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
hsym`a ==> 'nyi
/ Dictionaries and lists
d:`a`b`c!1 2 3;
(d`b`z;d?2;`a`c#d;`a _ d;d _`a) ==> (2 0N;`b;`a`c!1 3;`b`c!2 3;`b`c!2 3)
(where d>1;key desc d;d,`c`e!0 5) ==> (`b`c;`c`b`a;`a`b`c`e!1 2 0 5)
d+`b`z!10 20 ==> `a`b`c`z!1 12 3 20
d*2 ==> `a`b`c!2 4 6
d%sum d ==> `a`b`c!1 2 3%6
(!). flip((`a;1);(`b;2)) ==> `a`b!1 2
(`s#0 10 20!`lo`mid`hi)5 10 99 ==> `lo`mid`hi
(()!()),d ==> d
e:()!();e[`x]:1 2;e[`y]:"ab";e ==> `x`y!(1 2;"ab")
`a`z in key d ==> 10b
(2 0N#til 5;0N 2#til 5) ==> ((0 1;2 3 4);(0 1;2 3;enlist 4))
(where differ 1 1 2)_1 1 2 ==> (1 1;enlist 2)
1 2 cross 3 4 ==> (1 3;1 4;2 3;2 4)
(iasc 3 1 2;1 rotate 1 2 3;1 3 5 binr 2) ==> (1 2 0;2 3 1;1)
asc("b";"ab";"aa") ==> ("b";"aa";"ab")
distinct("ab";"ab";"c") ==> ("ab";"c")
/ Traps
@[{'"boom"};0;{x}] ==> "boom"
.[+;(1;`a);{`$x}] ==> `type
@[value;"1+`a";::] ==> "type"
@[value;`nope;0b] ==> 0b
@[{(1b;value x)};"1 2+1 2 3";(0b;)] ==> (0b;"length")
.Q.trp[{x+`a};1;{[e;bt]e}] ==> "type"
-105!({x+y};(1;`a);{[e;bt]e}) ==> "type"
{if[x<0;:`neg];`pos}each -1 1 ==> `neg`pos
{[]42}[] ==> 42
{r:0;i:0;while[i<x;r+:i;i+:1];r}5 ==> 10
/ What tools ask
`t in tables`. ==> 1b
`t in system"a" ==> 1b
`d in system"v" ==> 1b
.desk.f:{x};.desk.k:1;(system"f .desk";system"v .desk") ==> (enlist`f;enlist`k)
system"b" ==> `symbol$()
system"d" ==> `.
views[] ==> `symbol$()
`desk in key` ==> 1b
`t in key`. ==> 1b
key`nope ==> ()
`. `d ==> d
.desk`k ==> 1
`.desk[`k] ==> 1
.a.b.c:1;.a.b ==> (enlist`c)!enlist 1
.a[`b;`c] ==> 1
.cfg.d:`x`y!1 2;.cfg.d.y ==> 2
.z.K>=3.6 ==> 1b
key .Q.w[] ==> `used`heap`peak`wmax`mmap`mphy`syms`symw
type system"t 1+1" ==> -7h
count system"ts 1+1" ==> 2
system"ls" ==> 'nyi
.cfg.d.z:3;.cfg.d.x+:4;.cfg.d ==> `x`y`z!5 2 3
system"S 7";a:5?100;system"S 7";a~5?100 ==> 1b
/ Comparisons that could never hold
select from t where sym in("a";"bc") ==> 'type sym holds symbols
select from 0#t where not sym in("ab";"bc") ==> 'type sym holds symbols
{select from t where sym=x}"abc" ==> 'type sym holds symbols
select from t where sym in{x}("ab";"bc") ==> 'type symbols
update size:0 from t where sym in("ab";"bc") ==> 'type sym holds symbols
select from t where price in("10";"20") ==> 'type "F"$
select from t where time within("09:30";"10:00") ==> 'type "N"$
select from t where sym~`a ==> 'type use =
select from t where cond~"FI" ==> 'type use =
select from t where ex like"N" ==> 'type one character
select from t where ex in(enlist"N";enlist"T") ==> 'type
select from t where cond in`FI`OX ==> 'type
select from([]date:enlist 2026.07.13)where date=20260713 ==> 'type is no date
select from([]date:enlist 2026.07.13)where date=2026-07-13 ==> 'parse with dots
2026 - 07 - 13 ==> 2032
select count(*)from t ==> 'parse count i
select from t where sym=IBM ==> 'IBM `IBM
t[`sym]="abc" ==> 'type symbols
t[`sym]except("ab";"bc") ==> 'type symbols
("ab";"bc")inter t`sym ==> 'type symbols
(("ab";"bc")!1 2)t`sym ==> 'type symbols
d("ab";"bc") ==> 'type symbols
t lj([sym:("ab";"bc")]n:1 2) ==> 'type symbols
([]sym:("ab";"bc"))ij ref ==> 'type symbols
ej[`sym;t;([]sym:("ab";"bc");n:1 2)] ==> 'type symbols
aj[`sym`time;([]sym:("ab";"bc");time:0D10);q] ==> 'type symbols
exec i from t where price in(10;12.) ==> 0 3
exec i from t where time in(09:30;0D09:36) ==> 0 4
10 20f?(20;10.) ==> 1 0
(`a in(`a;"bc");1 in("a";1);"a"in("a";1)) ==> 111b
/ Short cuts give what the long way does
v:(til 1000),0N;w:.5*v;
({x*2}each v;{(x%y)>1}'[v;w];{7}each v;v{x-y}\:2) ==> ({a:x;a*2}each v;{a:x;(a%y)>1}'[v;w];1001#7;v-2)
1 2{x-y}/:10 20 ==> (-9 -8;-19 -18)
(5+\1 2;5+/1 2;2|\1 3;1+\0N 1) ==> (6 8;8;2 3;0N 0N)
1f(.5)\2 4f ==> 2.5 5.25
count each(1;"ab";t;{x}) ==> 1 2 6 1
@[w;where v>500;neg] ==> ?[v>500;neg w;w]
@[v;til 100;+;til 100] ==> v+(til 100),901#0
@[v;til 100;%;2] ==> 'type
big:(2*til 1000)!til 1000;{big x}each til 200 ==> raze(til 100),'0N
keys1:til 1000;{r:keys1?x;keys1[x]:-1;r,keys1?x}each til 100 ==> (til 100),'1000
e:(0#`)!0#0;kept:();{e[x]+:1;kept,:enlist key e}each`a`b`a`c`d;(e;kept) ==> (`a`b`c`d!2 1 1 1;(enlist`a;`a`b;`a`b;`a`b`c;`a`b`c`d))
e:{x!x}til 2;f:e;e[5]:6;e[7]:8;(e;f) ==> (0 1 5 7!0 1 6 8;0 1!0 1)
u:([]a:til 3);f:u;u[0;`a]:7;g:u`a;u[1;`a]:8;u[2;`a]+:7;(u`a;f`a;g) ==> (7 8 9;0 1 2;7 1 2)
u:til 3;f:u;@[`u;0;:;7];@[`u;1;+;7];.[`u;();,;4];(u;f) ==> (7 8 2 4;0 1 2)
(upper 300#`a`b`a;string 300#`ab`cd) ==> (300#`A`B`A;300#("ab";"cd"))
big:([k:2*til 1000]n:til 1000);{big[x]`n}each til 200 ==> raze(til 100),'0N
p:2026.03.08D+0D00:07*til 300;p,:238D+p;(ltime p;gtime p) ==> (ltime each p;gtime each p)
