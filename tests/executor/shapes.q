/ Each line is run twice, with T as the stored table and as a copy of it in memory, and must give the
/ same both times. A line with ==> must also match what follows, which says it another way on the copy, M.
select from T
select by sym from T
select by date,sym from T where sym in S
select by sym from T where time<=H
select by sym from T where time within (H div 2;H), sym in 2#S
select by venue from T where slot>1
select first id,l:last id,last note by sym from T
select last id,last time from T where sym=first S
select first id,l:last id by slot from T where sym in S
select first id by sym from T where date=max date
select last id,last note by date,sym from T where date=min date
select n:count i,first id,l:last id by (H div 9)xbar time from T where date=max date,sym=R
select n:count i,first id by sym,time>H from T where date=max date,sym=R
select from T where sym=R
{select id,k:sym like"*1",m:sym in S from T where sym=x}each 40#key asc count each group M`sym
{select sum id by k:sym like"*1" from T where date=max date,sym=x}each 40#key asc count each group M`sym
select id,note from T where sym in (R;last S)
select first note,count note from T where id<0
exec distinct sym from T ==> distinct M`sym
select distinct sym,slot from T where time>H ==> distinct select sym,slot from M where time>H
select distinct note from T
select count i by note from T
select count i,sum extra,max extra by k:extra from T
select sum slot by date from T where date=max date
select sum slot by date from T where sym=first S,date=min date
select count i by date.month from T where date.dd>0
select from T where (date=last date)and sym in S
select id from T where (sym=S 0)|sym=S 1 ==> select id from M where sym in 2#S
select id from T where sym in S,sym in 1_S
select id from T where sym in exec sym from T where id in 1 5
select id from T where sym in ()
select id from T where sym like "*A*",slot>0
select id from T where note like "ab*",sym in S
select id from T where note~\:"ab"
select id from T where slot>avg slot,id<max id
select id from T where differ sym,slot=2,id>prev id
select id from T where slot=(max;slot)fby sym,time=(min;time)fby([]sym;venue)
select id from T where id=(last;id)fby sym ==> ([]id:M[`id]asc value last each group M`sym)
select id from T where 3>(sums;slot)fby sym
select id from T where 3>(sums;slot)fby venue
select n:count i,first time by sym,run:(sums differ@;slot)fby sym from T where sym in S
select n:count i,deltas id by run:sums differ venue from T where sym=first S
select id,sums slot,3 mavg slot by sym from T where sym in S
select id,prev id by venue from T where time<H
select med slot,n:count distinct venue by sym from T ==> select med slot,n:count distinct venue by sym from M where id>=0
select r:max[id]-min id,m:(sum slot)%count i by sym from T ==> select r:{max[x]-min x}id,m:{sum[x]%count x}slot by sym from M
select dev slot,slot cor id,v:svar slot by sym from T ==> select{dev x}slot,{x cor y}[slot;id],v:{svar x}slot by sym from M
select id,share:slot%sum slot,one:1 from T where sym=S 1
select sum slot by k:(S!til count S)sym,b:(0,H)bin"j"$time from T ==> select sum slot by k:{(S!til count S)x}sym,b:{(0,H)bin"j"$x}time from M
select x:?[slot>2;id;0.5*slot] from T where time<H ==> select x:{?[x>2;y;0.5*x]}[slot;id] from M where time<H
select a+1 from (select a:id*2,s:sym,time from T where slot>0) where s in S,time>H
select i,id from (select id from T where slot=1) where i<5
select[5] from T
select[-5] from T
select[3 4] id from T where sym in S
select[7;>slot] id from T where time<H
select[-7;<id] id,note from T
select[2;>n] n:count i by sym from T
(count T;first T;-3#T)
exec (sum slot;last id) by sym from T
exec id,venue from T where time=H
update r:sums slot by sym from select sym,slot from T where sym in S
update slot:0i,new:id from T where sym=first S
delete from T where sym in S
delete note,extra from T
aj[`sym`time;L;select sym,time,r:id,note from T] ==> L,'select r:id,note from M AS_OF[`sym;L]
aj[`sym`venue`time;L;select sym,venue,time,r:id from T] ==> update r:M[`id]AS_OF[`sym`venue;L] from L
aj[`sym`slot`time;L;select sym,slot,time,r:id from T] ==> update r:M[`id]AS_OF[`sym`slot;L] from L
aj[`date`sym`time;L;select date,sym,time,r:id from T] ==> update r:M[`id]AS_OF[`date`sym;L] from L
aj[`date`sym`slot`time;L;select date,sym,slot,time,r:id from T] ==> update r:M[`id]AS_OF[`date`sym`slot;L] from L
aj[`sym`time;D;select sym,time,r:id from T] ==> update r:M[`id]AS_OF[`sym;D] from D
aj[`sym`time;D;select sym,time,r:id from T where sym in S] ==> update r:?[sym in S;M[`id]AS_OF[`sym;D];0N] from D
{l:update time:"n"$(til[60]-2)mod 9 from 60#L;r:select sym,time:"n"$?[0=id mod 7;0N;(id*id)mod 11],r:id from T;l[`time;0 1]:0N 0Wn;aj[`sym`time;l;r]~aj[`sym`time;l;0!select last r by sym,time from r]}[] ==> 1b
aj[`sym`time;L;select sym,time,r:id from T where sym in distinct[M`sym]except 1#S] ==> update r:?[sym=first S;0N;M[`id]AS_OF[`sym;L]] from L
{(aj[`sym`time;x;select sym,time,r:id from T]`r)~aj[`sym`time;x;select sym,time,r:id from M]`r}0!select last time by sym from M where sym<>last S ==> 1b
aj[`venue`time;L;select venue,time,r:id from T] ==> update r:M[`id]AS_OF[`venue;L] from L
aj[`time;L;select time,r:id from T where sym=first S]
aj[`sym`time;select sym,time,id from T where date=last date;select sym,time,r:id from T where date=last date]
aj[`sym`time;L;select sym,time,r:id from T where slot>2,time<H]
aj[`sym`time;L;select sym,time,r:id from T where differ slot]
aj0[`date`sym`time;L;T]
ajf[`sym`time;0#L;T]
wj1[-9 9+\:L`time;`date`sym`time;L;(T;(sum;`id))] ==> update id:{exec sum id from M where date=x`date,sym=x`sym,time within -9 9+x`time}each L from L
wj[-9 9+\:L`time;`sym`time;L;(select from T where slot>0;(::;`id);(max;`extra))]
select id from T where note like "*b?d*",not note like "[b-c]*" ==> select id from M where {(x like "*b?d*")and not x like "[b-c]*"}each note
select a:sum sym like "*1",b:sum venue like "?" from T ==> select a:sum{x like "*1"}each sym,b:sum{x like "?"}each venue from M
select id from T where note in("ab";"";"bcd";"none") ==> select id from M where any note~\:/:("ab";"";"bcd";"none")
select sum id,last time by note,sym,slot from T where slot>0
select count i by note from T where id<0
select med slot,max deltas id,note by sym from T where slot<>1
select id from T where date=min date,i<100,slot>0 ==> select id from(100 sublist select from M where date=min date)where slot>0
select[7;>time%3]id,time from T ==> 7#`time xdesc select id,time from M
select[-7;>time]id from T ==> select id from -7#`time xdesc M
select[5 9;<slot]from T where id>9 ==> 9#5_`slot xasc select from M where id>9
select id from T where(id%10)>0.3,slot<3,id>1,(id%10)<=99.9 ==> select id from M where{(x>0.3)&(y<3)&(z>1)&x<=99.9}[id%10;slot;id]
{med each(x;x mod 2;x mod 3;1_x%7;0N,-1_x)}(7919*til 40000)mod 30011 ==> {{avg asc[x]floor .5*count[x]-1 0}each(x;x mod 2;x mod 3;1_x%7;-1,-1_x)}(7919*til 40000)mod 30011
{o:iasc x;(all 0<=1_deltas o+1000000*x o;count distinct o;raze[value group x mod 5]~iasc(distinct x mod 5)?x mod 5)}(7919*til 150000)mod 100003 ==> (1b;150000;1b)
asc{(x#"a"),/:("";"b";"ab")}[300],("aaaaaaa";"aaaaaaaa";"aaaaaaab";"";enlist"b") ==> ("";"aaaaaaa";"aaaaaaaa";300#"a";(301#"a"),"b";(300#"a"),"b";"aaaaaaab";enlist"b")
count distinct((1 2;(3 4;5 6;7 8));((1 2;3 4);(5 6;7 8));sum;avg;sum;avg) ==> 4
{(count x;sum x`n;max x`n)}0!select n:count i by k from([]k:7919*(til 140000)mod 70000) ==> 70000 140000 2
{x like/:("*late call*";"the*call";"the late*";"*the desk";"*e*e*desk";"*[k]";"*cal?s*";"the late call from the des")}"the late call from the desk" ==> 10111100b
